#!/bin/sh
# Starts an example service, and looks inside it while it runs. Needs build/sonde: ./dev demo makes that first.
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)
folder=$(mktemp -d)
pid=
trap '[ -z "$pid" ] || kill "$pid"; rm -rf "$folder"' EXIT
trap 'exit 1' HUP INT TERM

show() {
    printf '\n# %s\n$ sonde' "$1"
    shift
    printf ' %s' "$@"
    echo
    "$root/build/sonde" "$@" 2>&1
}

cc -O2 -g "$root/examples/orders.c" -o "$folder/orders"
mkfifo "$folder/log"
"$folder/orders" >"$folder/log" &
pid=$!
exec 3<"$folder/log"
read -r _ <&3
echo "# examples/orders.c runs as process $pid: an ordinary -O2 build."

show "Where does its time go?" profile $pid --realtime --duration 1s
show "How often is each function called, and how long does it take?" calls -p $pid --summary --duration 1s
show "Which orders are slow, and what do they print?" calls -p $pid --min-time 5ms --args --messages --duration 300ms
show "Which line is it?" lines price_of -p $pid --duration 1s
show "It runs on, with nothing left in it." clean -p $pid
