# What .ci/run and the scripts in .ci/services use to install tools and run servers.

# Not under a home directory: servers that refuse to run as root must be able to read it.
CI_CACHE=${CI_CACHE:-/var/tmp/ratchet-ci-$(id -u)}
mkdir -p "$CI_CACHE"
ci_run=$(mktemp -d /var/tmp/ratchet-run.XXXXXX)
chmod 755 "$CI_CACHE" "$ci_run"
ci_pids=()

# A command prefix that drops root, and one that gains it.
unprivileged=(env)
privileged=(sudo)
if ((EUID == 0)); then
	unprivileged=(setpriv --reuid=nobody --regid=nogroup --clear-groups env "HOME=$ci_run")
	privileged=(env)
fi

step() { printf '\n== %s (%d s)\n' "$1" "$SECONDS"; }

# retry CMD...: three tries, for commands that download.
retry() { "$@" || { sleep 5 && "$@"; } || { sleep 20 && "$@"; }; }

# conda_install PKG[=VERSION]: installs into $CI_CACHE/PKG, and puts its programs on PATH.
conda_install() {
	local prefix=$CI_CACHE/${1%%=*}
	if [[ $(cat "$prefix/.installed" 2>/dev/null) != "$1" ]]; then
		rm -rf "$prefix"
		retry micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "$1"
		echo "$1" >"$prefix/.installed"
	fi
	PATH=$prefix/bin:$PATH
}

# go_install PACKAGE@VERSION: builds a program and puts it on PATH.
go_install() {
	local bin=$CI_CACHE/go/${1//[\/@]/_}
	[[ -n $(ls "$bin" 2>/dev/null) ]] || retry env GOBIN="$bin" go install "$1"
	PATH=$bin:$PATH
}

# apt_install COMMAND PKG: installs the package unless the command is there.
apt_install() {
	command -v "$1" >/dev/null && return
	retry "${privileged[@]}" apt-get update -qq
	retry "${privileged[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$2" >/dev/null
}

# data_dir NAME: prints a new directory that an unprivileged server may write.
data_dir() {
	mkdir "$ci_run/$1"
	((EUID != 0)) || chown nobody:nogroup "$ci_run/$1"
	echo "$ci_run/$1"
}

# serve NAME CMD...: runs a server in the background until this script ends.
serve() {
	(cd "$ci_run" && exec "${@:2}") >"$ci_run/$1.log" 2>&1 </dev/null &
	ci_pids+=($!)
}

# await NAME CMD...: waits up to five minutes for CMD to succeed, or shows the server's log and fails.
await() {
	local deadline=$((SECONDS + 300))
	until "${@:2}" >/dev/null 2>&1; do
		if ((SECONDS > deadline)) || ! kill -0 "${ci_pids[-1]}" 2>/dev/null; then
			echo "$1 did not start:" >&2
			tail -n 50 "$ci_run/$1.log" >&2
			return 1
		fi
		sleep 0.5
	done
}

ci_stop() {
	local pid deadline=$((SECONDS + 30))
	for pid in "${ci_pids[@]}"; do
		kill "$pid" 2>/dev/null || true
	done
	for pid in "${ci_pids[@]}"; do
		while kill -0 "$pid" 2>/dev/null; do
			((SECONDS < deadline)) || kill -KILL "$pid" 2>/dev/null || true
			sleep 0.2
		done
	done
	rm -rf "$ci_run"
}
trap ci_stop EXIT
trap 'exit 130' INT TERM
