//! The terminal interface in a pseudo-terminal: its start, its rest, and its cost for each piece
//! of a reply. The last two read `/proc`.

use std::fs;
use std::time::Duration;

use crate::support::{McpServer, Terminal, World, say};
use crate::{median, memory_mb, time};

const STARTS: usize = 21;
const SERVERS: usize = 5;
/// For the servers of the run before to end.
const CLEAN_UP: Duration = Duration::from_millis(300);
const IDLE: Duration = Duration::from_secs(5);
const PARAGRAPH: &str = "Some **bold** words and `code` in a sentence that runs on until it must be wrapped at least once.\n\n- an item \n";
const PARAGRAPHS: usize = 500;
const REPLIES: usize = 40;

pub(crate) fn run() {
    let world = World::new();
    compare_starts(&world);

    let (_, mut terminal) = start(&world);
    std::thread::sleep(Duration::from_millis(100));
    let (written, busy) = (terminal.written().len(), processor_time(&terminal));
    std::thread::sleep(IDLE);
    let (written, busy) = (terminal.written().len() - written, processor_time(&terminal) - busy);
    println!(
        "{:.1} MB idle; in {IDLE:?} it wrote {written} bytes and ran for {busy:?}",
        memory_mb(terminal.pid(), "VmRSS")
    );

    terminal.press(&["\x15"]);
    let costs: Vec<_> = (0..REPLIES)
        .map(|number| cost_of_a_piece(&world, &mut terminal, PARAGRAPHS, number))
        .collect();
    for (costs, when) in [(&costs[..5], "the first five"), (&costs[REPLIES - 5..], "the last five")]
    {
        println!("{:.1} µs a piece in {when} of {REPLIES} replies", median(costs) * 1e3);
    }
    println!(
        "{:.1} MB after those, with {} MB on the terminal",
        memory_mb(terminal.pid(), "VmRSS"),
        terminal.written().len() / 1_000_000
    );
    let long = cost_of_a_piece(&world, &mut terminal, 20 * PARAGRAPHS, REPLIES);
    println!("{:.1} µs a piece in a reply that is 20 times as long", median(&[long]) * 1e3);
}

/// The runs alternate, so that a change in the machine's load meets both alike.
fn compare_starts(without_servers: &World) {
    let servers = (0..SERVERS).map(|number| (format!("s{number}"), McpServer::start().stdio()));
    let with_servers = World::new().with_servers(servers.collect());
    let time_of = |world| {
        std::thread::sleep(CLEAN_UP);
        start(world).0
    };
    let (without, with): (Vec<_>, Vec<_>) =
        (0..STARTS).map(|_| (time_of(without_servers), time_of(&with_servers))).unzip();
    println!("\n{:.1} ms until a typed key is shown", median(&without));
    println!("{:.1} ms with {SERVERS} MCP servers", median(&with));
}

fn start(world: &World) -> (Duration, Terminal) {
    let mut terminal = None;
    let ready = time(|| {
        let terminal = terminal.insert(world.repl(&[]));
        terminal.send("ж");
        terminal.expect("ж");
    });
    (ready, terminal.unwrap())
}

/// The context is cleared after each reply, so that only the transcript grows.
fn cost_of_a_piece(
    world: &World,
    terminal: &mut Terminal,
    paragraphs: usize,
    number: usize,
) -> Duration {
    let reply = format!("{}\nend-{number}", PARAGRAPH.repeat(paragraphs));
    world.model.script([say(&reply)]);
    let before = processor_time(terminal);
    terminal.submit("Go.");
    terminal.settle_on(&format!("end-{number}"));
    let cost = (processor_time(terminal) - before) / reply.split(' ').count() as u32;
    terminal.submit("/clear");
    terminal.expect("is cleared");
    cost
}

/// Of the thread that runs both the session and the interface.
fn processor_time(terminal: &Terminal) -> Duration {
    let fields = fs::read_to_string(format!("/proc/{}/schedstat", terminal.pid())).unwrap();
    Duration::from_nanos(fields.split(' ').next().unwrap().parse().unwrap())
}
