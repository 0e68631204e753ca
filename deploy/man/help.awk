# One command's --help, as Markdown.

sub(/^Usage: /, "") { print "### " $0; next }
/^Options:/ { print "| Option | Meaning |\n|---|---|"; next }
!/^  / { print; next }
{ gsub(/\|/, "\\|") }

/^  --/ {
    # A long option has its meaning on the next line.
    option = $1 (substr($0, length($1) + 4, 1) == " " ? "" : " " $2)
    $0 = substr($0, length(option) + 3)
    if (!NF)
        next
}
{ $1 = $1; print "| `" option "` | " $0 " |" }
