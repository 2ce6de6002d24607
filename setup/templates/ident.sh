#!/bin/sh
# ident FILE...: prints the "$Keyword: text $" strings that say how a program was built.
[ $# -gt 0 ] || { echo "Usage: ident FILE..." >&2; exit 2; }
status=0
for file; do
  [ -f "$file" ] && [ -r "$file" ] || { echo "ident: cannot read $file" >&2; status=1; continue; }
  printf '%s:\n' "$file"
  LC_ALL=C grep -aoE '[$][[:alnum:]_]+: [^$[:cntrl:]]* [$]' -- "$file" | sed 's/^/     /'
done
exit $status
