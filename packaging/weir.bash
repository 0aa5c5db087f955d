# shellcheck shell=bash
# Bash completion for weir. The program itself knows the candidates.

_weir() {
	# shellcheck disable=SC2034 # _init_completion sets all four
	local cur prev words cword

	_init_completion -n =: || return
	mapfile -t COMPREPLY < <("${words[0]/#\~/$HOME}" _complete "${words[@]:1:cword-1}" "$cur" \
		2>/dev/null)
	COMPREPLY=("${COMPREPLY[@]%%$'\t'*}")
	if [[ ${COMPREPLY[0]-} == :files ]]; then
		COMPREPLY=()
		cur=${cur#*=}
		_filedir
	elif [[ ${COMPREPLY[0]-} == *[=/] ]]; then
		compopt -o nospace
	fi
}

complete -F _weir weir
