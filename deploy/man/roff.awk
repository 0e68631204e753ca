# The Markdown that docs/ is written in, as man(7). A table's row becomes a tagged paragraph, since
# few of the tables would fit a terminal.

function replace(text, old, new,    out, at) {
    for (out = ""; (at = index(text, old)); text = substr(text, at + length(old)))
        out = out substr(text, 1, at - 1) new
    return out text
}

function literal(text) {
    text = replace(replace(text, "\\", "\\e"), "-", "\\-")
    text = replace(replace(text, "~", "\\(ti"), "^", "\\(ha")
    return replace(replace(text, "'", "\\(aq"), "\"", "\\(dq")
}

# A link to another page keeps that page's name, under which it is installed.
function unlink(text,    out, parts) {
    for (out = ""; match(text, /\[[^][]+\]\([^ )]+\)/); text = rest) {
        out = out substr(text, 1, RSTART - 1)
        rest = substr(text, RSTART + RLENGTH)
        split(substr(text, RSTART + 1, RLENGTH - 2), parts, /\]\(/)
        sub(/#.*/, "", parts[2])
        out = out parts[1] (parts[2] ~ /^[a-z-]+\.md$/ && parts[1] != parts[2] ? " (" parts[2] ")" : "")
    }
    return out text
}

# Code may run over the end of a line, so in_code outlives the call.
function inline(text,    out, count, parts, i) {
    count = split(unlink(text), parts, "`")
    for (i = 1; i <= count; i++) {
        if (i > 1)
            out = out ((in_code = !in_code) ? "\\fB" : "\\fR")
        out = out (in_code ? literal(parts[i]) : replace(replace(parts[i], "\\", "\\e"), "**", ""))
    }
    return out
}

function put(line) {
    print (line ~ /^[.']/ ? "\\&" : "") line
}

function begin(kind, macro) {
    if (block != kind && block != "heading")
        print macro
    block = kind
}

# Past two columns, each cell but the last is named by its heading.
function row(    count, cells, i) {
    count = split(replace($0, "\\|", "\001"), cells, / *\| */) - 1
    for (i = 2; i <= count; i++)
        cells[i] = inline(replace(cells[i], "\001", "|"))
    if (block != "table") {
        for (i = 2; i <= count; i++)
            headings[i] = cells[i]
        if (block != "heading" && cells[2] !~ /^(Option)?$/)
            print ".PP\n\\fI" cells[2] "\\fR"
        block = "table"
        return
    }
    if (cells[2] == "") {
        print ".IP"
    } else {
        print ".TP"
        put(cells[2])
    }
    for (i = 3; i <= count; i++) {
        if (cells[i] == "")
            continue
        put(count > 3 && headings[i] != "Meaning" ? headings[i] ": " cells[i] : cells[i])
        if (i < count)
            print ".br"
    }
}

/^ *```/ {
    if ((fenced = !fenced))
        begin("example", ".PP")
    print fenced ? ".RS 4\n.EX" : ".EE\n.RE\n.nh"
    next
}
fenced { put(literal($0)); next }
!NF { block = block == "heading" ? block : ""; next }
sub(/^## /, "") { print ".SH " inline(toupper($0)); section = $0; block = "heading"; next }
sub(/^###+ /, "") { print ".SS " literal(replace($0, "`", "")); block = "heading"; next }
/^\|[-:| ]+$/ || /^!\[/ { next }
/^\|/ { row(); next }
sub(/^- /, "") { print ".IP \\(bu 2"; block = "text" }
/^[0-9]+\. / && (block == "" || numbered) { print ".IP " $1 " 4"; $1 = ""; numbered = 1; block = "text" }
{
    numbered = numbered && block == "text"
    begin("text", ".PP")
    sub(/^ +/, "")
    put(section == "Name" ? replace($0, " - ", " \\- ") : inline($0))
}
