#compdef weir
# Zsh completion for weir. The program itself knows the candidates.

local line
local -a found keys others

found=(${(f)"$(${(Q)~words[1]} _complete "${(@Q)words[2,CURRENT-1]}" "$PREFIX" 2>/dev/null)"})
compset -P 1 '*='
if [[ $found[1] == :files ]]; then
	_files
	return
fi

for line in $found; do
	if [[ ${line%%$'\t'*} == *[=/] ]]; then
		keys+=(${line/$'\t'/:})
	else
		others+=(${line/$'\t'/:})
	fi
done
_describe weir others -- keys -S ''
