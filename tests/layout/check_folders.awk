# Usage: awk -v tree=NAME -f check_folders.awk RULES EDGES. Each edge is "FILE USED_FILE", with paths
# from the top of that tree. Prints what breaks the tree's rules, and fails if anything does.

function folder_of(path) {
    while (sub(/\/[^\/]*$/, "", path))
        if (path in rank)
            return path
    return ""
}

function report(text) {
    if (!(text in is_reported))
        print tree "/" text
    is_reported[text] = has_failed = 1
}

# Follows the edges breadth first, so that each chain it reports is a shortest one.
function check_reach(from, to,    queue, chain, count, head, file, used, n, i) {
    for (file in uses)
        if (index(file, from "/") == 1)
            chain[queue[++count] = file] = file
    for (head = 1; head <= count; head++) {
        file = queue[head]
        n = split(uses[file], used, " ")
        for (i = 1; i <= n; i++) {
            if (index(used[i], to "/") == 1)
                report(chain[file] " -> " used[i] ": " from "/ must not reach " to "/")
            else if (!(used[i] in chain))
                chain[queue[++count] = used[i]] = chain[file] " -> " used[i]
        }
    }
}

FILENAME == ARGV[1] {
    if ($1 == "order" && $2 == tree)
        for (i = 3; i <= NF; i++)
            rank[$i] = ++folder_count
    if ($1 == "never" && $2 == tree)
        never[$3 " " $4]
    next
}

{
    edge_count++
    uses[$1] = uses[$1] " " $2
    own = folder_of($1)
    other = folder_of($2)
    if (own == "" || other == "")
        report((own == "" ? $1 : $2) ": its folder has no place in the order")
    else if (rank[other] > rank[own])
        report($1 " -> " $2 ": " other "/ comes after " own "/")
}

END {
    if (!edge_count)
        report(": nothing was found to check")
    for (rule in never) {
        split(rule, ends, " ")
        check_reach(ends[1], ends[2])
    }
    exit has_failed
}
