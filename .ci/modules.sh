# What the scripts here know about the modules. All of it comes from go.work.
# shellcheck shell=bash
set -euo pipefail
shopt -s inherit_errexit
cd "$(dirname "${BASH_SOURCE[0]}")/.."
unset GOWORK
root=$PWD
library=github.com/flagpipe/flagpipe

fail() {
	printf '%s\n' "$@" >&2
	exit 1
}

# modules prints the path of every module.
modules() { go -C "$root" list -m; }

# folder MODULE prints its folder, from the root.
folder() { echo ".${1#"$library"}"; }

# public_packages MODULE prints the packages that users can import.
public_packages() {
	go -C "$root/$(folder "$1")" list -f '{{if and .GoFiles (ne .Name "main")}}{{.ImportPath}}{{end}}' ./... | sed -E '\#/internal(/|$)#d'
}

importable_modules() {
	local module
	for module in $(modules); do
		[ -z "$(public_packages "$module")" ] || echo "$module"
	done
}

# pins MODULE prints PATH@VERSION for each of our modules that it requires.
pins() {
	go mod edit -print "$root/$(folder "$1")/go.mod" |
		sed -nE "s#^(require |\t)($library(/[^ ]+)?) (v[^ ]+).*#\2@\4#p"
}

# sources MODULE prints git pathspecs for its go.mod, its Go files and what they embed.
sources() {
	local prefix other
	prefix=$(folder "$1")/
	prefix=${prefix#./}
	printf '%s\n' "${prefix}go.mod" ":(glob)$prefix**/*.go"
	go -C "$root/$prefix" list -f '{{range .EmbedFiles}}{{$.ImportPath}}/{{println .}}{{end}}' ./... | sed -n "s#^$library/##p"
	for other in $(modules); do
		[[ $other != "$1"/* ]] || echo ":(exclude)${other#"$library"/}"
	done
}

# use_new_module_cache FOLDER keeps a commit that was fetched earlier from hiding
# a missing one. The usual cache still supplies other projects' modules.
use_new_module_cache() {
	GOPROXY="file://$(go env GOMODCACHE)/cache/download,$(go env GOPROXY)"
	export GOPROXY GOMODCACHE=$1 GOFLAGS="-modcacherw -trimpath -buildvcs=false"
}

# serve_head FOLDER makes Go fetch our modules as a user does, from a git URL
# whose main is the last commit.
serve_head() {
	git init -q --bare --initial-branch=main "$1"
	git -C "$1" fetch -q "$root" HEAD:main
	export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0="url.file://$1.insteadOf" GIT_CONFIG_VALUE_0="https://$library"
	export GOPRIVATE=$library GOWORK=off
}

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
