# shellcheck shell=bash
# What the scripts share. Sourcing it moves to the top of the source tree.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
PATH=$PATH:/usr/sbin:/sbin
export WEIR_BUILD=${WEIR_BUILD:-build}

BUILD_PACKAGES=(make gcc libc6-dev clang llvm bpftool pkg-config libbpf-dev libyaml-dev
	libjansson-dev libevent-dev libssl-dev libhiredis-dev libpcap-dev libmnl-dev libsystemd-dev
	libncurses-dev)
# shellcheck disable=SC2034 # each script takes the lists that it needs
{
	TEST_PACKAGES=(libcmocka-dev python3-pytest iproute2 ethtool curl sudo redis-server
		openssl libfaketime python3-pytest-xdist nftables iptables ufw nginx prometheus
		python3-yaml)
	TEST_PACKAGES+=(git build-essential debhelper lintian systemd man-db zsh bash-completion)
	TEST_PACKAGES+=(tmux tcpdump strace)
	UNPACKED_PACKAGES=(fail2ban crowdsec crowdsec-custom-bouncer)
	BENCH_PACKAGES=(python3-pytest iproute2 redis-server nftables iptables nginx wrk unbound
		bind9-dnsutils ipset)
	VM_PACKAGES=(qemu-system-x86 kmod cpio wireguard-tools)
	LINT_PACKAGES=(libcmocka-dev clang-format clang-tidy shellcheck flake8)
	SANITIZER_PACKAGES=(libclang-rt-dev)
	SANITIZER_FLAGS="-O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all"
	SANITIZER_FLAGS+=" -fno-omit-frame-pointer"
}

die() {
	echo "$0: $*" >&2
	exit 1
}

need_root() {
	((EUID == 0)) || die "network namespaces and BPF need root: run sudo $0"
}

# Installs the Debian packages that the build needs, and those given, where they are lacking.
need_packages() {
	local package lacking=()

	if ! command -v dpkg-query >/dev/null; then
		echo "$0: not Debian; assuming the equivalents of: ${BUILD_PACKAGES[*]} $*" >&2
		return
	fi
	for package in "${BUILD_PACKAGES[@]}" "$@"; do
		[[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
			lacking+=("$package")
	done
	((${#lacking[@]})) || return 0
	((EUID == 0)) || die "packages are missing: sudo apt-get install ${lacking[*]}"

	echo "Installing ${lacking[*]}"
	apt-get update -qq
	DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${lacking[@]}"
}

# Unpacks Debian packages into a folder each, for tests/e2e/lab/banners.py. Installed, fail2ban would
# guard this machine's own SSH, and crowdsec would register with its makers' servers.
need_unpacked() {
	local package folder cache=/var/cache/weir-tests

	command -v dpkg-query >/dev/null || return 0
	for package in "$@"; do
		[[ ! -d $cache/$package ]] || continue
		echo "Unpacking $package in $cache"
		mkdir -p "$cache"
		folder=$(mktemp -d "$cache/new.XXXXXX")
		chown _apt "$folder"
		(cd "$folder" && { apt-get download -qq "$package" ||
			{ apt-get update -qq && apt-get download -qq "$package"; }; })
		dpkg-deb --extract "$folder"/*.deb "$folder/root"
		# Another script may have been quicker.
		mv -T "$folder/root" "$cache/$package" || [[ -d $cache/$package ]]
		rm -rf "$folder"
	done
}

# Runs make. Root builds as the tree's owner, who can then rebuild and clean without sudo.
build() {
	local as_owner=()

	if ((EUID == 0)) && [[ ! -O . ]]; then
		as_owner=(setpriv --reuid "$(stat -c %u .)" --regid "$(stat -c %g .)" --clear-groups)
	fi
	"${as_owner[@]}" make --silent --jobs "$(nproc)" BUILD="$WEIR_BUILD" "$@"
}

# bootstrap FOLDER OPTION... makes a Debian 12 there with mmdebstrap, unless it has been made.
bootstrap() {
	local keyring=/usr/share/keyrings/debian-archive-keyring.gpg

	[[ ! -d $1 ]] || return 0
	echo "Making a Debian in $1"
	rm -rf "$1.new"
	mkdir -p "$(dirname "$1")"
	mmdebstrap --quiet --keyring="$keyring" "${@:2}" bookworm "$1.new"
	mv "$1.new" "$1"
}
