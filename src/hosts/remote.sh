# What `gpuwho hosts` has a machine's sh run. The lines before this one set $system, $size and the
# arguments. It is one group, so that the shell has read all of it before the binary follows.
# shellcheck shell=sh disable=SC2154
{
    PATH=$PATH:/usr/local/bin:$HOME/.local/bin:$HOME/.cargo/bin
    # The empty line ends a greeting that has no line end of its own.
    say() { printf '\ngpuwho-hosts %s\n' "$*"; }
    if command -v gpuwho >/dev/null; then
        say begins
        exec gpuwho "$@"
    fi
    if [ "$(uname -sm)" != "$system" ]; then
        say fails "it has no gpuwho, and this one is not for $(uname -sm)"
        exit
    fi
    for folder in "${XDG_RUNTIME_DIR:-}" /dev/shm "${TMPDIR:-/tmp}" "$HOME"; do
        [ -d "$folder" ] || continue
        file=$(mktemp "$folder/gpuwho.XXXXXX" 2>/dev/null) || continue
        # A folder may be full, or be mounted without the right to run programs.
        if head -c "$size" /dev/zero 2>/dev/null >"$file" && chmod 700 "$file" && [ -x "$file" ]; then
            # Without a name, the file goes with its last descriptor, however this ends.
            # shellcheck disable=SC2094
            exec 3>"$file" 4<"$file"
            rm -f "$file"
            say send
            head -c "$size" >&3
            exec 3>&-
            [ "$(wc -c <&4)" -eq "$size" ] || exit
            say begins
            exec /proc/self/fd/4 "$@"
        fi
        rm -f "$file"
    done
    say fails "it has no gpuwho, and no folder from which one could run"
    exit
}
