# shellcheck shell=bash
# What the demos share: test hosts in network namespaces that have no route out, and their removal.

# shellcheck source=scripts/lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

NAME=weir-demo-$$
FLOOD=$WEIR_BUILD/tests/tools/flood
made_hosts=()

heading() {
	if [[ -t 1 ]]; then printf '\n\e[1m%s\e[0m\n' "$*"; else printf '\n%s\n' "$*"; fi
}

on() {
	nsenter --net="/run/netns/$NAME-$1" "${@:2}"
}

# Like `on ... &`, but the job is the program itself, so that a signal reaches it.
start_on() {
	nsenter --net="/run/netns/$NAME-$1" "${@:2}" &
}

add_host() {
	made_hosts+=("$1")
	ip netns add "$NAME-$1"
}

# weir HOST WORD... runs a command of that host's own instance.
weir() {
	on "$1" "$WEIR_BUILD/weir" --instance "$NAME-$1" "${@:2}"
}

start_weir() {
	start_on "$1" "$WEIR_BUILD/weir" --instance "$NAME-$1" run "${@:2}" &>"$scratch/weir-$1.log"
}

# Prints one of a host's network counters, such as IpInReceives.
counter() {
	on "$1" nstat --ignore --noupdate --zeros "$2" | awk 'NR == 2 { print $2 }'
}

grouped() {
	sed -E ':again; s/([0-9])([0-9]{3})($|,)/\1,\2\3/; t again' <<<"$1"
}

wait_until() {
	local deadline=$((SECONDS + 20))

	until "$@" &>/dev/null; do
		((SECONDS < deadline)) || die "gave up waiting for: $*"$'\n'"$(cat "$scratch"/*.log)"
		sleep 0.1
	done
}

clean_up() {
	local host running

	trap '' INT TERM HUP PIPE
	set +e
	mapfile -t running < <(jobs -p)
	kill "${running[@]}" 2>/dev/null
	wait
	for host in "${made_hosts[@]}"; do
		weir "$host" detach &>/dev/null
		ip netns delete "$NAME-$host" 2>/dev/null
		rm -rf "/var/lib/weir/$NAME-$host"
	done
	rm -rf "$scratch"
	printf '\nThe test hosts are gone.\n'
}

# Installs these packages where they are lacking, builds, and makes the folder $scratch.
prepare() {
	need_root
	need_packages iproute2 "$@"
	heading "Building weir"
	build all "$FLOOD"

	scratch=$(mktemp -d)
	trap clean_up EXIT
	trap 'exit 130' INT TERM HUP
}
