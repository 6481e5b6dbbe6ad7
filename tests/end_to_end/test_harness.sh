# shellcheck shell=bash
# run.sh itself: no check of its may pass because there was nothing to check.

# ends_with STATUS MESSAGE BODY: of a test with that body.
ends_with() {
    printf 'sample() {\n%s\n}\n' "$3" >sample.sh
    exits "$1" "$2" bash "$SOURCE/tests/end_to_end/run.sh" "$BUILD" "$PWD/sample.sh" sample
}

# shellcheck disable=SC2016
test_a_failed_command_or_a_missing_file_fails_its_test() {
    ends_with 0 "" 'echo 1 >one; same "$(cat one)" 1; lacks one 2; holds ".[0] == 1" one; diff <(yes 1 | head -1) one'
    ends_with 1 "nothing to compare" 'same "$(true)" "$(true)"'
    ends_with 1 "failed at sample.sh" 'same "$(echo a; false)" "$(echo a; false)"'
    ends_with 1 "failed at sample.sh" 'diff <(cat absent) <(cat absent)'
    ends_with 1 "failed at sample.sh" 'while read -r _; do false; done < <(cat absent)'
    ends_with 1 "there is no file absent" 'lacks absent word'
    ends_with 1 "there is no file absent" 'is_empty absent'
    ends_with 1 "false: all(. > 1)" 'holds "all(. > 1)" /dev/null'
}
