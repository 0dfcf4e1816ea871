/* Written by layout.py, which says why and how. A name that has gone stale costs only memory. */
SECTIONS {
  .text.common : {
    *(.text.main .text.unlikely.*
.text._R* .text._ZN10biu_engine6system7process5trace* .text._ZN10biu_engine9workspace6tracer*
.text._ZN100*
.text._ZN101_$LT$async_stream..async_stream..AsyncStream$LT$T$C$U$GT$$u20$as$u20$futures_core..stream..Stream$GT$9p*
.text._ZN101_$LT$i* .text._ZN102_$LT$biu_events..l* .text._ZN102_$LT$c* .text._ZN102_$LT$f*
.text._ZN102_$LT$tokio_*
.text._ZN103_$LT$alloc..vec..into_iter..IntoIter$LT$T$C$A$GT$$u20$as$u20$core..iter..traits..iterator..Iterator$GT$4n*
.text._ZN103_$LT$futures_util..f* .text._ZN103_$LT$tokio_* .text._ZN104_$LT$c* .text._ZN104_$LT$h*
.text._ZN104_$LT$tom* .text._ZN105_$LT$ht* .text._ZN106_$LT$c* .text._ZN106_$LT$serde.*
.text._ZN106_$LT$u* .text._ZN107_$LT$biu_engine..providers..a* .text._ZN107_$LT$i*
.text._ZN107_$LT$serde..private..de..content..VariantDeserializer$LT$E$GT$$u20$as$u20$serde_core..de..VariantAccess$GT$1*
.text._ZN108_$LT$alloc..c* .text._ZN108_$LT$c* .text._ZN108_$LT$j*
.text._ZN108_$LT$rustls..crypto..signer..SingleCertAndKey$u20$as$u20$rustls..client..client_conn..ResolvesClientCert$GT$9*
.text._ZN108_$LT$t* .text._ZN109_$LT$alloc..v* .text._ZN109_$LT$hyper_r*
.text._ZN109_$LT$rustls..crypto..aws_lc_rs..tls12..GcmAlgorithm$u20$as$u20$rustls..crypto..cipher..Tls12AeadAlgorithm$GT$4*
.text._ZN109_$LT$serde..private..de..content..ContentRefDeserializer$LT$E$GT$$u20$as$u20$serde_core..de..Deserializer$GT$15deserialize_st*
.text._ZN10biu_engine10extensions12i* .text._ZN10biu_engine10extensions12se*
.text._ZN10biu_engine10extensions4* .text._ZN10biu_engine10extensions6agents8*
.text._ZN10biu_engine10extensions6memory11MemoryStore3*
.text._ZN10biu_engine10extensions6memory11MemoryStore5* .text._ZN10biu_engine10extensions7c*
.text._ZN10biu_engine10extensions7plugins12* .text._ZN10biu_engine10extensions8mc*
.text._ZN10biu_engine10extensions9discovery1*
.text._ZN10biu_engine11permissions11confinement63_$LT$impl$u20$biu_engine..permissions..authority..Authority$GT$10*
.text._ZN10biu_engine11permissions11confinement63_$LT$impl$u20$biu_engine..permissions..authority..Authority$GT$12u*
.text._ZN10biu_engine11permissions11confinement63_$LT$impl$u20$biu_engine..permissions..authority..Authority$GT$14sandbox_s*
.text._ZN10biu_engine11permissions11confinement63_$LT$impl$u20$biu_engine..permissions..authority..Authority$GT$16*
.text._ZN10biu_engine11permissions11confinement63_$LT$impl$u20$biu_engine..permissions..authority..Authority$GT$2*
.text._ZN10biu_engine11permissions11confinement63_$LT$impl$u20$biu_engine..permissions..authority..Authority$GT$7*
.text._ZN10biu_engine11permissions13command_files7* .text._ZN10biu_engine11permissions4g*
.text._ZN10biu_engine11permissions5* .text._ZN10biu_engine11permissions6*
.text._ZN10biu_engine11permissions7sandbox6policy7*
.text._ZN10biu_engine11permissions7sandbox7Sandbox1*
.text._ZN10biu_engine11permissions7sandbox9questions9* .text._ZN10biu_engine11permissions8*
.text._ZN10biu_engine11permissions9* .text._ZN10biu_engine3app4*
.text._ZN10biu_engine3app6upkeep5state9* .text._ZN10biu_engine3app6upkeep9telemetry5tally13*
.text._ZN10biu_engine3app6upkeep9telemetry7Consent7*
.text._ZN10biu_engine3app7archive6import9discovery10*
.text._ZN10biu_engine3app7archive6import9discovery7*
.text._ZN10biu_engine3app7archive6import9discovery8r* .text._ZN10biu_engine3app8commands8d*
.text._ZN10biu_engine3app9diagnosis7i* .text._ZN10biu_engine3app9first_run8FirstRun6*
.text._ZN10biu_engine3git10* .text._ZN10biu_engine3git4* .text._ZN10biu_engine3git6runner1*
.text._ZN10biu_engine3git8worktree14* .text._ZN10biu_engine3mcp5i*
.text._ZN10biu_engine3mcp6config10* .text._ZN10biu_engine3mcp6config4*
.text._ZN10biu_engine3mcp6config6l* .text._ZN10biu_engine3mcp6config9i*
.text._ZN10biu_engine3mcp7servers7* .text._ZN10biu_engine5tools10rule_check11*
.text._ZN10biu_engine5tools11m*
.text._ZN10biu_engine5tools19nested_instructions57_$LT$impl$u20$biu_engine..tools..context..CallContext$GT$13a*
.text._ZN10biu_engine5tools4* .text._ZN10biu_engine5tools5files4r*
.text._ZN10biu_engine5tools5files4t* .text._ZN10biu_engine5tools5files5image9*
.text._ZN10biu_engine5tools5files8notebook11* .text._ZN10biu_engine5tools5hooks5Hooks11*
.text._ZN10biu_engine5tools5hooks5Hooks19* .text._ZN10biu_engine5tools5hooks5Hooks8*
.text._ZN10biu_engine5tools5hooks5Hooks9* .text._ZN10biu_engine5tools5o*
.text._ZN10biu_engine5tools5shell10background10Background8* .text._ZN10biu_engine5tools5shell10f*
.text._ZN10biu_engine5tools5shell13* .text._ZN10biu_engine5tools5shell4bash17*
.text._ZN10biu_engine5tools5shell4bash8* .text._ZN10biu_engine5tools5shell5h*
.text._ZN10biu_engine5tools5shell8c* .text._ZN10biu_engine5tools5shell8terminal15*
.text._ZN10biu_engine5tools5shell8terminal8T* .text._ZN10biu_engine5tools5t*
.text._ZN10biu_engine5tools6rev* .text._ZN10biu_engine5tools7a* .text._ZN10biu_engine5tools7ca*
.text._ZN10biu_engine5tools7context11CallContext1*
.text._ZN10biu_engine5tools7context11CallContext3c*
.text._ZN10biu_engine5tools7context11CallContext4*
.text._ZN10biu_engine5tools7context11CallContext5w*
.text._ZN10biu_engine5tools7context11CallContext7* .text._ZN10biu_engine5tools7toolbox7Toolbox13*
.text._ZN10biu_engine5tools7toolbox7Toolbox14* .text._ZN10biu_engine5tools7toolbox7Toolbox3*
.text._ZN10biu_engine5tools7toolbox7Toolbox9t*
.text._ZN10biu_engine5tools8checkout53_$LT$impl$u20$biu_engine..tools..toolbox..Toolbox$GT$16*
.text._ZN10biu_engine5tools8worktree5* .text._ZN10biu_engine5tools9a* .text._ZN10biu_engine5tools9o*
.text._ZN10biu_engine6config10* .text._ZN10biu_engine6config11* .text._ZN10biu_engine6config6C*
.text._ZN10biu_engine6config6models10* .text._ZN10biu_engine6config7e*
.text._ZN10biu_engine6config8settings1* .text._ZN10biu_engine6config8settings3*
.text._ZN10biu_engine6config8settings5* .text._ZN10biu_engine6config8settings7S*
.text._ZN10biu_engine6config8settings8* .text._ZN10biu_engine6system11atomic_file15i*
.text._ZN10biu_engine6system11e* .text._ZN10biu_engine6system12o* .text._ZN10biu_engine6system4htt*
.text._ZN10biu_engine6system5f* .text._ZN10biu_engine6system5paths12ResolvedPath2*
.text._ZN10biu_engine6system6values11o* .text._ZN10biu_engine6system6values6*
.text._ZN10biu_engine6system6values9* .text._ZN10biu_engine6system7process1*
.text._ZN10biu_engine6system7process5trace5linux6f*
.text._ZN10biu_engine6system7process5trace5linux7orphans11*
.text._ZN10biu_engine6system7process5trace5linux7s* .text._ZN10biu_engine6system7process5vfork1*
.text._ZN10biu_engine6system7process5vfork5* .text._ZN10biu_engine6system7process6*
.text._ZN10biu_engine6system7process7* .text._ZN10biu_engine6system7se*
.text._ZN10biu_engine6system7t* .text._ZN10biu_engine6system8c* .text._ZN10biu_engine7journal5*
.text._ZN10biu_engine7journal6* .text._ZN10biu_engine7journal7J* .text._ZN10biu_engine7journal7r*
.text._ZN10biu_engine7session10compaction46*
.text._ZN10biu_engine7session10compaction49_$LT$impl$u20$biu_engine..session..turn..Turn$GT$9*
.text._ZN10biu_engine7session10compaction6in_use8* .text._ZN10biu_engine7session10compaction9se*
.text._ZN10biu_engine7session10s*
.text._ZN10biu_engine7session10user_shell46_$LT$impl$u20$biu_engine..session..Session$GT$2*
.text._ZN10biu_engine7session11p* .text._ZN10biu_engine7session12* .text._ZN10biu_engine7session4*
.text._ZN10biu_engine7session5ac* .text._ZN10biu_engine7session5calls6*
.text._ZN10biu_engine7session5hooks49_$LT$impl$u20$biu_engine..session..turn..Turn$GT$1*
.text._ZN10biu_engine7session5hooks49_$LT$impl$u20$biu_engine..session..turn..Turn$GT$22*
.text._ZN10biu_engine7session5s* .text._ZN10biu_engine7session6ledger6L*
.text._ZN10biu_engine7session6ledger8* .text._ZN10biu_engine7session6m*
.text._ZN10biu_engine7session6resume14* .text._ZN10biu_engine7session6resume2*
.text._ZN10biu_engine7session6ro*
.text._ZN10biu_engine7session6submit51_$LT$impl$u20$biu_engine..session..actor..Actor$GT$17*
.text._ZN10biu_engine7session6submit51_$LT$impl$u20$biu_engine..session..actor..Actor$GT$4*
.text._ZN10biu_engine7session6submit7* .text._ZN10biu_engine7session7S*
.text._ZN10biu_engine7session7c* .text._ZN10biu_engine7session7o*
.text._ZN10biu_engine7session7queries46_$LT$impl$u20$biu_engine..session..Session$GT$5*
.text._ZN10biu_engine7session7request1*
.text._ZN10biu_engine7session7request49_$LT$impl$u20$biu_engine..session..turn..Turn$GT$3*
.text._ZN10biu_engine7session7s* .text._ZN10biu_engine7session8subagent46*
.text._ZN10biu_engine9providers10* .text._ZN10biu_engine9providers11b*
.text._ZN10biu_engine9providers14*
.text._ZN10biu_engine9providers4apis59_$LT$impl$u20$biu_engine..providers..body..ModelRequest$GT$1*
.text._ZN10biu_engine9providers4body12* .text._ZN10biu_engine9providers4wire5*
.text._ZN10biu_engine9providers5r* .text._ZN10biu_engine9providers6client1*
.text._ZN10biu_engine9providers6d* .text._ZN10biu_engine9providers6m*
.text._ZN10biu_engine9providers7* .text._ZN10biu_engine9providers9a*
.text._ZN10biu_engine9providers9discovery6* .text._ZN10biu_engine9workspace13*
.text._ZN10biu_engine9workspace4s* .text._ZN10biu_engine9workspace5*
.text._ZN10biu_engine9workspace6method65_$LT$impl$u20$biu_engine..workspace..session_files..Workspace$GT$10*
.text._ZN10biu_engine9workspace6record10c*
.text._ZN10biu_engine9workspace6record10open_paths9OpenPaths11*
.text._ZN10biu_engine9workspace6record10open_paths9OpenPaths8*
.text._ZN10biu_engine9workspace6record10store_size9* .text._ZN10biu_engine9workspace6record11*
.text._ZN10biu_engine9workspace6record5s* .text._ZN10biu_engine9workspace6record8*
.text._ZN10biu_engine9workspace6record9n* .text._ZN10biu_engine9workspace6s*
.text._ZN10biu_engine9workspace8* .text._ZN10biu_events10permission1*
.text._ZN10biu_events10unattended7* .text._ZN10biu_events3i*
.text._ZN10biu_events3log10unlabelled8Labeller8* .text._ZN10biu_events3log4*
.text._ZN10biu_events3log5c* .text._ZN10biu_events3log5s* .text._ZN10biu_events3log6*
.text._ZN10biu_events4* .text._ZN10biu_events5* .text._ZN10biu_events6h*
.text._ZN10biu_events7command11* .text._ZN10biu_events7command12* .text._ZN10biu_events7con*
.text._ZN10biu_events8plumbing4* .text._ZN10biu_events8protocol10* .text._ZN10biu_replay10s*
.text._ZN10biu_replay10transcript10T* .text._ZN10biu_replay12co* .text._ZN10biu_replay12p*
.text._ZN10biu_replay13* .text._ZN10biu_replay4c* .text._ZN10biu_replay4t* .text._ZN10biu_replay5n*
.text._ZN10biu_replay5state* .text._ZN10biu_replay5tasks5* .text._ZN10biu_replay7c*
.text._ZN10biu_replay7masking5e* .text._ZN10biu_replay7masking5k* .text._ZN10biu_replay7masking5p*
.text._ZN10biu_replay7masking6s* .text._ZN10biu_replay7masking9* .text._ZN10biu_replay8activity8A*
.text._ZN10biu_replay8t* .text._ZN10hyper_util6client1* .text._ZN10hyper_util6client6* .text._ZN10r*
.text._ZN10serde_core2de5impls87* .text._ZN10serde_core2de7Visitor12*
.text._ZN10serde_core2de9MapAccess10* .text._ZN10serde_core3ser1* .text._ZN10serde_json2*
.text._ZN10serde_json3map5* .text._ZN10serde_json3s* .text._ZN10serde_json4*
.text._ZN10serde_json5error5* .text._ZN10serde_json5value10* .text._ZN10serde_json5value2de1*
.text._ZN10serde_json5value2de82*
.text._ZN10serde_json5value2de83_$LT$impl$u20$serde_core..de..Deserializer$u20$for$u20$serde_json..value..Value$GT$18deserialize_stri*
.text._ZN10serde_json5value3* .text._ZN10serde_json5value4from11*
.text._ZN10serde_json5value4from89* .text._ZN10serde_json5value5* .text._ZN10serde_json5value8*
.text._ZN10serde_json7lexical5parse1* .text._ZN10tokio_util4s* .text._ZN10tokio_util4task12t*
.text._ZN110* .text._ZN111_$LT$alloc..v* .text._ZN111_$LT$t* .text._ZN112_$LT$alloc..c*
.text._ZN112_$LT$h* .text._ZN112_$LT$t* .text._ZN113_$LT$hyper_rustls..connector..H*
.text._ZN114_$LT$core..iter..adapters..flatten..FlatMap$LT$I$C$U$C$F$GT$$u20$as$u20$core..iter..traits..iterator..Iterator$GT$4*
.text._ZN114_$LT$core..iter..adapters..flatten..FlatMap$LT$I$C$U$C$F$GT$$u20$as$u20$core..iter..traits..iterator..Iterator$GT$9*
.text._ZN114_$LT$st* .text._ZN115_$LT$ah* .text._ZN115_$LT$c* .text._ZN115_$LT$hy*
.text._ZN116_$LT$al* .text._ZN116_$LT$c* .text._ZN117_$LT$ra* .text._ZN118* .text._ZN119_$LT$$*
.text._ZN11co* .text._ZN11encoding_rs5u* .text._ZN11encoding_rs8* .text._ZN11parking_lot4*
.text._ZN11toml_p* .text._ZN11tr* .text._ZN121* .text._ZN122_$LT$$* .text._ZN122_$LT$al*
.text._ZN123* .text._ZN126_$LT$t*
.text._ZN127_$LT$hyper_util..client..legacy..connect..ExtraEnvelope$LT$T$GT$$u20$as$u20$hyper_util..client..legacy..connect..ExtraInner$GT$3*
.text._ZN128_$LT$c* .text._ZN129_$LT$$* .text._ZN129_$LT$clap_builder..builder..value_parser..B*
.text._ZN12aho_corasick11ahocorasick11AhoCorasick9* .text._ZN12aho_corasick11ahocorasick2*
.text._ZN12aho_corasick3n* .text._ZN12aho_corasick4*
.text._ZN12aho_corasick6packed7pattern8Patterns3a* .text._ZN12aho_corasick9automaton1*
.text._ZN12aho_corasick9automaton9Automaton8* .text._ZN12at* .text._ZN12b* .text._ZN12clap_builder4*
.text._ZN12clap_builder6p* .text._ZN12clap_builder7* .text._ZN12f* .text._ZN12ra* .text._ZN130*
.text._ZN131* .text._ZN132_$LT$a* .text._ZN133_$LT$i* .text._ZN135_$LT$c* .text._ZN136_$LT$r*
.text._ZN137_$LT$futures_util..stream..futures_u* .text._ZN13unicode_width6* .text._ZN142_$LT$al*
.text._ZN148_$LT$$LT$jiff..timestamp..Timestamp$u20$as$u20$serde_core..de..Deserialize$GT$..deserialize..TimestampVisitor$u20$as$u20$serde_core..de..Visitor$GT$1*
.text._ZN14p* .text._ZN150_$LT$$* .text._ZN152_$LT$$* .text._ZN153_$LT$re* .text._ZN157*
.text._ZN158* .text._ZN15c* .text._ZN15futures_channel7* .text._ZN165* .text._ZN167* .text._ZN16pe*
.text._ZN171_$LT$$* .text._ZN171_$LT$ht*
.text._ZN174_$LT$biu_events..model.._..$LT$impl$u20$serde_core..de..Deserialize$u20$for$u20$biu_events..model..Api$GT$..deserialize..__FieldVisitor$u20$as$u20$serde_core..de..Visitor$GT$9visit_s*
.text._ZN175_$LT$biu_events..files.._..$LT$impl$u20$serde_core..de..Deserialize$u20$for$u20$biu_events..files..Head$GT$..deserialize..__FieldVisitor$u20$as$u20$serde_core..de..Visitor$GT$9*
.text._ZN175_$LT$s*
.text._ZN176_$LT$biu_events..calls.._..$LT$impl$u20$serde_core..de..Deserialize$u20$for$u20$biu_events..calls..Count$GT$..deserialize..__FieldVisitor$u20$as$u20$serde_core..de..Visitor$GT$9*
.text._ZN176_$LT$biu_events..event.._..$LT$impl$u20$serde_core..de..Deserialize$u20$for$u20$biu_events..event..Event$GT$..deserialize..__FieldVisitor$u20$as$u20$serde_core..de..Visitor$GT$9*
.text._ZN176_$LT$biu_events..model.._..$LT$impl$u20$serde_core..de..Deserialize$u20$for$u20$biu_events..model..Quirk$GT$..deserialize..__FieldVisitor$u20$as$u20$serde_core..de..Visitor$GT$9*
.text._ZN176_$LT$biu_events..model.._..$LT$impl$u20$serde_core..de..Deserialize$u20$for$u20$biu_events..model..Usage$GT$..deserialize..__FieldVisitor$u20$as$u20$serde_core..de..Visitor$GT$9*
.text._ZN177_$LT$biu_events..event.._..$LT$impl$u20$serde_core..de..Deserialize$u20$for$u20$biu_events..event..Record$GT$..deserialize..__FieldVisitor$u20$as$u20$serde_core..de..Visitor$GT$1*
.text._ZN178_$LT$biu_events..event.._..$LT$impl$u20$serde_core..de..Deserialize$u20$for$u20$biu_events..event..TurnEnd$GT$..deserialize..__FieldVisitor$u20$as$u20$serde_core..de..Visitor$GT$9*
.text._ZN178_$LT$biu_events..model.._..$LT$impl$u20$serde_core..de..Deserialize$u20$for$u20$biu_events..model..Dialect$GT$..deserialize..__FieldVisitor$u20$as$u20$serde_core..de..Visitor$GT$9*
.text._ZN179_$LT$biu_events..calls.._..$LT$impl$u20$serde_core..de..Deserialize$u20$for$u20$biu_events..calls..CallKind$GT$..deserialize..__FieldVisitor$u20$as$u20$serde_core..de..Visitor$GT$9*
.text._ZN179_$LT$biu_events..model.._..$LT$impl$u20$serde_core..de..Deserialize$u20$for$u20$biu_events..model..Thinking$GT$..deserialize..__FieldVisitor$u20$as$u20$serde_core..de..Visitor$GT$9*
.text._ZN180_$LT$biu_events..c*
.text._ZN180_$LT$biu_events..files.._..$LT$impl$u20$serde_core..de..Deserialize$u20$for$u20$biu_events..files..FileState$GT$..deserialize..__FieldVisitor$u20$as$u20$serde_core..de..Visitor$GT$9*
.text._ZN181_$LT$biu_events..model.._..$LT$impl$u20$serde_core..de..Deserialize$u20$for$u20$biu_events..model..StopReason$GT$..deserialize..__FieldVisitor$u20$as$u20$serde_core..de..Visitor$GT$9visit_s*
.text._ZN182_$LT$biu_events..calls.._..$LT$impl$u20$serde_core..de..Deserialize$u20$for$u20$biu_events..calls..ResultFacts$GT$..deserialize..__FieldVisitor$u20$as$u20$serde_core..de..Visitor$GT$9*
.text._ZN182_$LT$biu_events..event.._..$LT$impl$u20$serde_core..de..Deserialize$u20$for$u20$biu_events..event..CallOutcome$GT$..deserialize..__FieldVisitor$u20$as$u20$serde_core..de..Visitor$GT$9*
.text._ZN182_$LT$biu_events..model.._..$LT$impl$u20$serde_core..de..Deserialize$u20$for$u20$biu_events..model..ModelChoice$GT$..deserialize..__FieldVisitor$u20$as$u20$serde_core..de..Visitor$GT$9*
.text._ZN183_$LT$biu_events..content.._..$LT$impl$u20$serde_core..de..Deserialize$u20$for$u20$biu_events..content..ToolSpec$GT$..deserialize..__FieldVisitor$u20$as$u20$serde_core..de..Visitor$GT$9*
.text._ZN183_$LT$biu_events..event.._..$LT$impl$u20$serde_core..de..Deserialize$u20$for$u20$biu_events..event..RebuildCause$GT$..deserialize..__FieldVisitor$u20$as$u20$serde_core..de..Visitor$GT$9*
.text._ZN183_$LT$biu_events..files.._..$LT$impl$u20$serde_core..de..Deserialize$u20$for$u20$biu_events..files..ChangeOrigin$GT$..deserialize..__FieldVisitor$u20$as$u20$serde_core..de..Visitor$GT$9*
.text._ZN185_$LT$biu_events..content.._..$LT$impl$u20$serde_core..de..Deserialize$u20$for$u20$biu_events..content..ToolOutput$GT$..deserialize..__FieldVisitor$u20$as$u20$serde_core..de..Visitor$GT$9*
.text._ZN189_$LT$biu_events..permission.._..$LT$impl$u20$serde_core..de..Deserialize$u20$for$u20$biu_events..permission..Decision$GT$..deserialize..__FieldVisitor$u20$as$u20$serde_core..de..Visitor$GT$9*
.text._ZN190_$LT$biu_events..permission.._..$LT$impl$u20$serde_core..de..Deserialize$u20$for$u20$biu_events..permission..DecidedBy$GT$..deserialize..__FieldVisitor$u20$as$u20$serde_core..de..Visitor$GT$9*
.text._ZN191_$LT$biu_events..permission.._..$LT$impl$u20$serde_core..de..Deserialize$u20$for$u20$biu_events..permission..Suggestion$GT$..deserialize..__FieldVisitor$u20$as$u20$serde_core..de..Visitor$GT$9*
.text._ZN197_$LT$biu_events..permission.._..$LT$impl$u20$serde_core..de..Deserialize$u20$for$u20$biu_events..permission..PermissionPrompt$GT$..deserialize..__FieldVisitor$u20$as$u20$serde_core..de..Visitor$GT$9*
.text._ZN199_$LT$b* .text._ZN19terminput_crossterm7mapping26* .text._ZN20*
.text._ZN215_$LT$biu_engine..w* .text._ZN21u* .text._ZN36* .text._ZN38_* .text._ZN3biu11*
.text._ZN3biu3* .text._ZN3biu4* .text._ZN3mi* .text._ZN3std1* .text._ZN3std2f* .text._ZN3std2io19*
.text._ZN3std2io5* .text._ZN3std2io8buffered9bufr* .text._ZN3std2os4unix2fs7FileExt12*
.text._ZN3std3* .text._ZN3std4p* .text._ZN3std4sync4mpmc4l* .text._ZN3std4sync4o*
.text._ZN3std4sync6* .text._ZN3std4sync9* .text._ZN3std6thread1* .text._ZN3std6thread5*
.text._ZN3std7* .text._ZN3u* .text._ZN42_$LT$$RF$T$u20$as$u20$core..fmt..D* .text._ZN44_$LT$$*
.text._ZN45_$LT$T* .text._ZN47_$LT$u* .text._ZN48_$LT$T$u20$as$u20$http..extensions..AnyClone$GT$1*
.text._ZN48_$LT$T$u20$as$u20$http..extensions..AnyClone$GT$6* .text._ZN4core1* .text._ZN4core3*
.text._ZN4core4* .text._ZN4core5a* .text._ZN4core5c* .text._ZN4core5error5Error5*
.text._ZN4core5slice2* .text._ZN4core5slice4sort6shared9smallsort11*
.text._ZN4core5slice4sort6shared9smallsort12sort4* .text._ZN4core5slice4sort6shared9smallsort2*
.text._ZN4core5slice4sort6stable1* .text._ZN4core5slice4sort6stable5drift4*
.text._ZN4core5slice4sort6stable9* .text._ZN4core5slice5i* .text._ZN4core5tuple64* .text._ZN4core6*
.text._ZN4ht* .text._ZN4idna5uts465Uts4617* .text._ZN4it* .text._ZN4jiff15signed_duration14*
.text._ZN4jiff2tz6* .text._ZN4jiff3fmt4util2* .text._ZN4jiff3fmt6*
.text._ZN4jiff3fmt7strtime7printer1* .text._ZN4jiff3fmt8t* .text._ZN4jiff4util5*
.text._ZN4jiff5civil4* .text._ZN4jiff8* .text._ZN4jiff9* .text._ZN4t* .text._ZN4u* .text._ZN4w*
.text._ZN4z* .text._ZN50_$LT$T$u20$as$u20$a* .text._ZN52_$LT$Q* .text._ZN52_$LT$s* .text._ZN53*
.text._ZN54_$LT$st* .text._ZN55_$LT$s* .text._ZN56* .text._ZN57_$LT$uuid..r* .text._ZN57_$LT$z*
.text._ZN58_$LT$T* .text._ZN58_$LT$a* .text._ZN58_$LT$by* .text._ZN58_$LT$z* .text._ZN59_$LT$biu_e*
.text._ZN59_$LT$http..m* .text._ZN5alloc11collections11binary_heap23*
.text._ZN5alloc11collections5btree3* .text._ZN5alloc11collections5btree4node1*
.text._ZN5alloc11collections5btree4node21*
.text._ZN5alloc11collections5btree4node29BalancingContext$LT$K$C$V$GT$15*
.text._ZN5alloc11collections5btree6* .text._ZN5alloc11collections5btree8*
.text._ZN5alloc11collections9vec_deque2* .text._ZN5alloc3* .text._ZN5alloc4* .text._ZN5alloc5*
.text._ZN5alloc6b* .text._ZN5alloc7* .text._ZN5b* .text._ZN5hyper2rt2* .text._ZN5hyper4*
.text._ZN5hyper5proto2h12* .text._ZN5hyper5proto2h14conn21Conn$LT$I$C$B$C$T$GT$13*
.text._ZN5hyper5proto2h14conn21Conn$LT$I$C$B$C$T$GT$14* .text._ZN5hyper5proto2h14conn5State1*
.text._ZN5hyper5proto2h14role1* .text._ZN5hyper5proto2h14role21*
.text._ZN5hyper5proto2h16encode7Encoder14* .text._ZN5hyper5proto2h18* .text._ZN5hyper6cl*
.text._ZN5hyper7h* .text._ZN5rayon4* .text._ZN5serde7private2* .text._ZN5tok* .text._ZN60_$LT$st*
.text._ZN61_$LT$$u* .text._ZN61_$LT$b* .text._ZN61_$LT$http..m* .text._ZN61_$LT$reqwest..r*
.text._ZN61_$LT$ur* .text._ZN62_$LT$$RF$m* .text._ZN62_$LT$T* .text._ZN62_$LT$biu.*
.text._ZN62_$LT$biu_events..files..H* .text._ZN63_$LT$A* .text._ZN63_$LT$serde_json..v*
.text._ZN63_$LT$ur* .text._ZN64_$LT$biu_events..b* .text._ZN64_$LT$biu_events..f*
.text._ZN64_$LT$http..u* .text._ZN64_$LT$sc* .text._ZN64_$LT$wa* .text._ZN65_$LT$b*
.text._ZN65_$LT$j* .text._ZN65_$LT$se* .text._ZN66_$LT$alloc..b* .text._ZN66_$LT$biu_*
.text._ZN66_$LT$c* .text._ZN66_$LT$http..u* .text._ZN66_$LT$jiff..f* .text._ZN66_$LT$pu*
.text._ZN66_$LT$re* .text._ZN67_$LT$alloc..v* .text._ZN67_$LT$biu_* .text._ZN67_$LT$h*
.text._ZN67_$LT$ra* .text._ZN67_$LT$re* .text._ZN67_$LT$st* .text._ZN68* .text._ZN69* .text._ZN6bl*
.text._ZN6ignore8pathutil1* .text._ZN6ignore9gitignore16* .text._ZN6ignore9gitignore9Gitignore7*
.text._ZN6memchr4* .text._ZN6memchr6memc* .text._ZN6memchr6memmem4*
.text._ZN6memchr6memmem8searcher18searcher_kind_a* .text._ZN6rustix2fs3abs6* .text._ZN6rustix2fs7o*
.text._ZN6rustix7backend4conv9* .text._ZN6rustix7process4* .text._ZN6rustls4msgs5e*
.text._ZN6rustls6client7* .text._ZN6rustls6crypto14* .text._ZN6rustls6crypto9aws_lc_rs4f*
.text._ZN70_$LT$alloc..v* .text._ZN70_$LT$biu_* .text._ZN70_$LT$core..o*
.text._ZN70_$LT$hyper..proto..h1..r* .text._ZN70_$LT$serde_j* .text._ZN71_$LT$biu..args..M*
.text._ZN71_$LT$biu_e* .text._ZN71_$LT$c* .text._ZN71_$LT$ht* .text._ZN71_$LT$rat*
.text._ZN71_$LT$sc* .text._ZN71_$LT$t* .text._ZN72*
.text._ZN73_$LT$P$u20$as$u20$clap_builder..builder..value_parser..AnyValueParser$GT$1*
.text._ZN73_$LT$P$u20$as$u20$clap_builder..builder..value_parser..AnyValueParser$GT$7*
.text._ZN73_$LT$bi* .text._ZN73_$LT$ra* .text._ZN73_$LT$req* .text._ZN73_$LT$se* .text._ZN73_$LT$te*
.text._ZN74_$LT$alloc..sy* .text._ZN74_$LT$b* .text._ZN74_$LT$hyper..c* .text._ZN74_$LT$rat*
.text._ZN74_$LT$st* .text._ZN74_$LT$t* .text._ZN75_$LT$biu..args..O* .text._ZN75_$LT$biu_ev*
.text._ZN75_$LT$pu*
.text._ZN75_$LT$usize$u20$as$u20$core..slice..index..SliceIndex$LT$$u5b$T$u5d$$GT$$GT$5*
.text._ZN75_$LT$z* .text._ZN76_$LT$biu_en* .text._ZN76_$LT$http..header..m* .text._ZN76_$LT$ray*
.text._ZN77_$LT$$u* .text._ZN77_$LT$alloc..r* .text._ZN77_$LT$biu_en* .text._ZN77_$LT$hyper_*
.text._ZN77_$LT$req* .text._ZN77_$LT$to* .text._ZN77_$LT$url..par* .text._ZN78_$LT$biu_en*
.text._ZN78_$LT$http..header..map..I* .text._ZN78_$LT$p* .text._ZN78_$LT$serde_c*
.text._ZN78_$LT$to* .text._ZN78_$LT$z* .text._ZN79_$LT$$* .text._ZN79_$LT$al* .text._ZN79_$LT$biu_*
.text._ZN79_$LT$h* .text._ZN79_$LT$in* .text._ZN79_$LT$serde_s* .text._ZN79_$LT$tokio.*
.text._ZN7biu_tui10c* .text._ZN7biu_tui10transcript1* .text._ZN7biu_tui10transcript5cells4n*
.text._ZN7biu_tui3* .text._ZN7biu_tui4* .text._ZN7biu_tui5* .text._ZN7biu_tui6editor6*
.text._ZN7biu_tui6editor7history7History3* .text._ZN7biu_tui6s* .text._ZN7biu_tui8*
.text._ZN7reqwest1* .text._ZN7reqwest3tls12* .text._ZN7reqwest7connect12*
.text._ZN7reqwest7connect16ConnectorB* .text._ZN7reqwest7connect16ConnectorService24* .text._ZN7so*
.text._ZN7ti* .text._ZN80_$LT$biu_e* .text._ZN80_$LT$biu_t* .text._ZN80_$LT$cr* .text._ZN80_$LT$ht*
.text._ZN80_$LT$serde_core..de..impls..StringVisitor$u20$as$u20$serde_core..de..Visitor$GT$9*
.text._ZN80_$LT$serde_j* .text._ZN80_$LT$sm* .text._ZN80_$LT$tokio.* .text._ZN80_$LT$z*
.text._ZN81_$LT$al* .text._ZN81_$LT$biu_e* .text._ZN81_$LT$ra* .text._ZN81_$LT$st*
.text._ZN81_$LT$to* .text._ZN82_$LT$b* .text._ZN82_$LT$h*
.text._ZN82_$LT$serde_json..value..ser..Serializer$u20$as$u20$serde_core..ser..Serializer$GT$1*
.text._ZN82_$LT$tokio..s* .text._ZN83_$LT$bi* .text._ZN83_$LT$cr* .text._ZN83_$LT$ht*
.text._ZN83_$LT$hy* .text._ZN83_$LT$i* .text._ZN83_$LT$ra* .text._ZN83_$LT$std..s*
.text._ZN83_$LT$tokio..sync..o* .text._ZN84_$LT$al* .text._ZN84_$LT$biu_engine..w*
.text._ZN84_$LT$core..a* .text._ZN84_$LT$hy*
.text._ZN84_$LT$serde_json..value..de..MapDeserializer$u20$as$u20$serde_core..de..MapAccess$GT$15*
.text._ZN85_$LT$a* .text._ZN85_$LT$biu_en* .text._ZN85_$LT$h* .text._ZN85_$LT$req*
.text._ZN85_$LT$std..io..buffered..bufreader..BufReader$LT$R$GT$$u20$as$u20$std..io..BufRead$GT$8*
.text._ZN85_$LT$tokio..i* .text._ZN86_$LT$al* .text._ZN86_$LT$b* .text._ZN86_$LT$pu*
.text._ZN86_$LT$serde_json..value..ser..SerializeM* .text._ZN86_$LT$to* .text._ZN87_$LT$I*
.text._ZN87_$LT$T* .text._ZN87_$LT$biu_engine..s* .text._ZN87_$LT$c* .text._ZN87_$LT$h*
.text._ZN87_$LT$serde..private..de..content..ContentVisitor$u20$as$u20$serde_core..de..Visitor$GT$9visit_st*
.text._ZN87_$LT$st* .text._ZN87_$LT$tok* .text._ZN88_$LT$biu_engine..c* .text._ZN88_$LT$hy*
.text._ZN88_$LT$s* .text._ZN88_$LT$t* .text._ZN89_$LT$$*
.text._ZN89_$LT$aho_corasick..nfa..contiguous..NFA$u20$as$u20$aho_corasick..automaton..Automaton$GT$11s*
.text._ZN89_$LT$s* .text._ZN89_$LT$tokio.* .text._ZN8clap_lex9P* .text._ZN8fa* .text._ZN8htt*
.text._ZN8i*
.text._ZN8schemars17json_schema_impls10primitives72_$LT$impl$u20$schemars..JsonSchema$u20$for$u20$alloc..string..String$GT$11j*
.text._ZN8schemars17json_schema_impls9sequences75_$LT$impl$u20$schemars..JsonSchema$u20$for$u20$alloc..vec..Vec$LT$T$GT$$GT$9*
.text._ZN8schemars6* .text._ZN8schemars8_* .text._ZN8schemars8generate14*
.text._ZN8schemars8generate15SchemaGenerator1* .text._ZN8schemars8generate15SchemaGenerator20j*
.text._ZN8simdutf814implementation3x864avx22* .text._ZN8simdutf814implementation7helpers4*
.text._ZN8smallvec17SmallVec$LT$A$GT$4* .text._ZN8tempfile4* .text._ZN8tempfile7Builder11*
.text._ZN90_$LT$$* .text._ZN90_$LT$al* .text._ZN90_$LT$biu_engine..t* .text._ZN90_$LT$c*
.text._ZN90_$LT$p* .text._ZN90_$LT$s* .text._ZN90_$LT$t*
.text._ZN91_$LT$biu_engine..tools..files..edit..MultiEdit$u20$as$u20$biu_engine..tools..tool..Tool$GT$9*
.text._ZN91_$LT$biu_engine..tools..worktree..ExitWorktree$u20$as$u20$biu_engine..tools..tool..Tool$GT$9*
.text._ZN91_$LT$c* .text._ZN91_$LT$h*
.text._ZN91_$LT$rustls..crypto..aws_lc_rs..kx..KxGroup$u20$as$u20$rustls..crypto..SupportedKxGroup$GT$4n*
.text._ZN91_$LT$s* .text._ZN91_$LT$to* .text._ZN92_$LT$$* .text._ZN92_$LT$al*
.text._ZN92_$LT$biu_engine..e*
.text._ZN92_$LT$biu_engine..tools..plan_mode..ExitPlanMode$u20$as$u20$biu_engine..tools..tool..Tool$GT$9*
.text._ZN92_$LT$biu_engine..tools..tool_search..ToolSearch$u20$as$u20$biu_engine..tools..tool..Tool$GT$9*
.text._ZN92_$LT$biu_engine..tools..worktree..EnterWorktree$u20$as$u20$biu_engine..tools..tool..Tool$GT$9*
.text._ZN92_$LT$bytes..bytes.* .text._ZN92_$LT$co* .text._ZN92_$LT$futures_c* .text._ZN92_$LT$ha*
.text._ZN92_$LT$http..header..n* .text._ZN92_$LT$ra* .text._ZN92_$LT$t*
.text._ZN93_$LT$alloc..vec..Vec$LT$T$C$A$GT$$u20$as$u20$core..iter..traits..collect..Extend$LT$T$GT$$GT$6*
.text._ZN93_$LT$biu_engine..tools..files..patch..ApplyPatch$u20$as$u20$biu_engine..tools..tool..Tool$GT$9*
.text._ZN93_$LT$biu_engine..tools..plan_mode..EnterPlanMode$u20$as$u20$biu_engine..tools..tool..Tool$GT$9*
.text._ZN93_$LT$c* .text._ZN93_$LT$h* .text._ZN93_$LT$tok* .text._ZN94_$LT$$* .text._ZN94_$LT$al*
.text._ZN94_$LT$biu_engine..tools..ask_user..AskUserQuestion$u20$as$u20$biu_engine..tools..tool..Tool$GT$9*
.text._ZN94_$LT$hyper_util..client..legacy..cl*
.text._ZN94_$LT$serde..private..ser..TaggedSerializer$LT$S$GT$$u20$as$u20$serde_core..ser..Serializer$GT$13*
.text._ZN94_$LT$tok* .text._ZN95_$LT$alloc..v* .text._ZN95_$LT$core..r* .text._ZN95_$LT$ht*
.text._ZN95_$LT$serde_path_to_error..de..Deserializer$LT$D$GT$$u20$as$u20$serde_core..de..Deserializer$GT$18deserialize_s*
.text._ZN95_$LT$t* .text._ZN96_$LT$al*
.text._ZN96_$LT$biu_engine..tools..mcp_resources..GetMcpPrompt$u20$as$u20$biu_engine..tools..tool..Tool$GT$9*
.text._ZN96_$LT$h* .text._ZN96_$LT$tok* .text._ZN97_$LT$al* .text._ZN97_$LT$core..st*
.text._ZN97_$LT$f* .text._ZN97_$LT$hy* .text._ZN97_$LT$ra* .text._ZN97_$LT$serde_p*
.text._ZN97_$LT$t*
.text._ZN98_$LT$$RF$mut$u20$serde_json..de..Deserializer$LT$R$GT$$u20$as$u20$serde_core..de..Deserializer$GT$15deserialize_a*
.text._ZN98_$LT$$RF$mut$u20$serde_json..de..Deserializer$LT$R$GT$$u20$as$u20$serde_core..de..Deserializer$GT$15deserialize_m*
.text._ZN98_$LT$$RF$mut$u20$serde_json..de..Deserializer$LT$R$GT$$u20$as$u20$serde_core..de..Deserializer$GT$15deserialize_st*
.text._ZN98_$LT$alloc..collections..l*
.text._ZN98_$LT$biu_engine..tools..mcp_resources..ListMcpPrompts$u20$as$u20$biu_engine..tools..tool..Tool$GT$9*
.text._ZN98_$LT$futures_util..future..e*
.text._ZN98_$LT$rustls..crypto..aws_lc_rs..pq..hybrid..Hybrid$u20$as$u20$rustls..crypto..SupportedKxGroup$GT$4n*
.text._ZN98_$LT$serde_json..s* .text._ZN99* .text._ZN9aws_lc_rs1* .text._ZN9cro*
.text._ZN9getrandom4* .text._ZN9getrandom8backends27linux_android_with_fallback4* .text._ZN9ha*
.text._ZN9jiff_core5civil4d* .text._ZN9terminput6parser3* .text._ZN9zs*
    )
  }
} INSERT BEFORE .text;
