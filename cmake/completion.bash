# shellcheck shell=bash
# The program writes its own completion, which thus always matches it.
eval "$(convoy completion 2>/dev/null)"
