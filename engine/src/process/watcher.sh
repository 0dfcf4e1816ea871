# Reads the ids of the sessions to watch until biu's end of the pipe closes, then ends them.
sessions=
while read -r change ids; do
  case $change in
    +) sessions="$sessions $ids" ;;
    =) sessions=$ids ;;
  esac
done
[ -n "$sessions" ] || exit 0

signal_all() {
  signal=$1
  for id in $sessions; do kill -s "$signal" -- "-$id"; done
  for process in /proc/[0-9]*; do
    read -r stat <"$process/stat" || continue
    # shellcheck disable=SC2086 # After the name come the state, parent, group and session.
    set -- ${stat##*) }
    case " $sessions " in
      *" $3 "*) ;;
      *" $4 "*) kill -s "$signal" "${process#/proc/}" ;;
    esac
  done
}

signal_all TERM
sleep 0.3
signal_all KILL
