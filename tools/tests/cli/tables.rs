//! CSV and TSV: quotes, headers and columns.

use crate::sandbox::{Sandbox, assert_has, loaded, refused};

const TITLES: &str = "--key id --value title";

#[test]
fn quotes_in_plain_tsv_are_text() {
    let file = "id\ttitle\n1\t\"Big Al\n2\tPlain\n3\t12\" single\n4\t\"Heroes\"\n";
    let expected = "1\t\"Big Al\n2\tPlain\n3\t12\" single\n4\t\"Heroes\"\n";
    assert_eq!(loaded("a.tsv", file, TITLES), expected);
    assert_eq!(loaded("a.tsv", "id\ttitle\n1\t\"open\n2\tx\n", TITLES), "1\t\"open\n2\tx\n");
}

#[test]
fn tsv_that_a_spreadsheet_quoted_is_unwrapped() {
    for (rows, expected) in [
        ("id\ttitle\n1\t\"12\"\" single\"\n2\t\"a, b\"\n", "1\t12\" single\n2\ta, b\n"),
        ("id\ttitle\r\n1\t\"two\nlines\"\r\n", "1\ttwo\\nlines\n"),
        ("id\ttitle\n1\t\"a\tb\"\n", "1\ta\\tb\n"),
        ("\"id\"\t\"title\"\n\"1\"\t\"Heroes\"\n", "1\tHeroes\n"),
    ] {
        assert_eq!(loaded("a.tsv", rows, TITLES), expected, "{rows:?}");
    }
}

#[test]
fn tsv_whose_quotes_could_be_either_asks_which() {
    for (rows, kept, stripped) in [
        ("1\t\"Heroes\"\n", "1\t\"Heroes\"\n", "1\tHeroes\n"),
        ("1\t\"Big\n2\t12\"\n", "1\t\"Big\n2\t12\"\n", "1\tBig\\n2\\t12\n"),
    ] {
        let file = format!("id\ttitle\n{rows}");
        assert_has(
            &refused("a.tsv", &file, TITLES),
            &["line 2", "--quotes keep or --quotes strip"],
        );
        assert_eq!(loaded("a.tsv", &file, &format!("{TITLES} --quotes keep")), kept);
        assert_eq!(loaded("a.tsv", &file, &format!("{TITLES} --quotes strip")), stripped);
    }
}

#[test]
fn text_after_a_closing_quote_is_an_error() {
    for rows in ["1,\"Ada\n2,Bo\n3,\"Cy\"\n4,Di", "1,\"Ada\" L.\n", "1,\"a\"b\"c\"\n", "\"1\"x,a"] {
        let message = refused("a.csv", format!("id,name\n{rows}"), "--key id");
        assert_has(&message, &["line 2", "text after its closing quote"]);
    }
}

#[test]
fn spaces_around_a_quoted_cell_make_no_difference() {
    let clean = loaded("a.csv", "id,name\n1,\"Lovelace, Ada\"\n2,Bo\n3,\" Cy\"\n", "--key id");
    for file in [
        "id, name\n1, \"Lovelace, Ada\"\n2, \"Bo\"\n3, \" Cy\"\n",
        "id,name\r\n1,  \"Lovelace, Ada\" \r\n \"2\" ,Bo\r\n3,\" Cy\"",
    ] {
        assert_eq!(loaded("a.csv", file, "--key id"), clean, "{file:?}");
    }
}

#[test]
fn a_row_of_data_is_not_taken_for_the_header() {
    let file = "word,count\nthe,10\nkey,5\nzoo,1\n";
    for options in ["", "--key the"] {
        assert_has(&refused("a.csv", file, options), &["Line 1 has \"word\", \"count\""]);
    }
    assert_has(&refused("a.csv", "word\nthe\nkey\nzoo\n", ""), &["Line 1 has \"word\""]);
    assert_eq!(loaded("a.csv", file, "--header-line 3 --value 5"), "zoo\t1\n");
    assert_eq!(loaded("a.csv", "word,n\nword,1\n", "--key word --value n"), "word\t1\n");
}

#[test]
fn the_header_and_the_lines_above_it_are_reported() {
    let printed = Sandbox::new().feed("load db - --key id", "Sales\n\n# draft\nid,n\na,1\n", 0);
    assert_has(&printed.out, &["header on line 4"]);
    assert_has(&printed.err, &["skipped 2 lines above it"]);
}

#[test]
fn a_note_that_names_the_column_is_not_taken_for_the_header() {
    for notes in ["Filter:,Country\n\n", "Country,France\n\n", "Sales\nFilter:,Country\n"] {
        let file = format!("{notes}Country,Pop\nFR,68\n");
        assert_has(&refused("a.csv", &file, "--key Country"), &["--header-line 3"]);
        assert_eq!(loaded("a.csv", &file, "--key Country --value Pop --header-line 3"), "FR\t68\n");
    }
}

#[test]
fn a_long_header_is_read_whole() {
    let names: String = (0..40_000).map(|n| format!("column{n},")).collect();
    let file = format!("id,{names}last\na,{}z\n", ",".repeat(40_000));
    assert!(names.len() > 256 << 10);
    assert_eq!(loaded("a.csv", &file, "--key id --value last"), "a\tz\n");
    assert_eq!(loaded("a.csv", &file, "--key last --value id"), "z\ta\n");
    assert!(loaded("a.csv", &file, "--key id").ends_with("\"column39999\":\"\",\"last\":\"z\"}\n"));
}

#[test]
fn last_cells_that_are_left_out_are_empty_and_reported() {
    let (sandbox, file) = (Sandbox::new(), "series,created,eol\nbuzz,1993,1997\nsid,1993\n");
    assert_has(&sandbox.feed("load db - --key series", file, 0).err, &["line 3 left out"]);
    assert_eq!(
        sandbox.run("scan db"),
        loaded("a.csv", file.replace("3\n", "3,\n"), "--key series")
    );
}

#[test]
fn a_table_may_have_no_header_and_any_delimiter() {
    for (name, file, options, expected) in [
        ("a.csv", "a,1\nb,\"2,3\"\n", "--no-header", "a\t1\nb\t2,3\n"),
        ("a", "a;\"1,5\"\n", "--no-header", "a\t1,5\n"),
        ("a", "a\tb, c\n", "--no-header", "a\tb, c\n"),
        ("a.csv", "a\nb\n", "--no-header", "a\t\nb\t\n"),
        ("a.csv", "a,b,c\n", "--no-header", "a\t{\"1\":\"a\",\"2\":\"b\",\"3\":\"c\"}\n"),
        ("a", "root:x:0\n", "--no-header --delimiter : --key 3 --value 1", "0\troot\n"),
        ("a", "key\tvalue\na,b\t1\n", "--delimiter tab", "a,b\t1\n"),
    ] {
        assert_eq!(loaded(name, file, options), expected, "{file:?}");
    }
    assert_has(&refused("a.csv", "a;1,5\n", "--no-header"), &["--delimiter"]);
    assert_has(&refused("a.csv", "a,1\nb,2,3\n", "--no-header"), &["line 2", "first row has 2"]);
    assert_has(&refused("a.csv", "a,1\n", "--no-header --key id"), &["only \"1\", \"2\""]);
}

#[test]
fn a_delimiter_at_the_end_of_rows_with_no_header_is_pointed_out() {
    let notes = |rows, options| {
        Sandbox::new().feed(&format!("load db - --no-header {options}"), rows, 0).err
    };
    assert_has(&notes("a,1,\nb,2,\n", ""), &["line 1 ends in an empty cell", "--value 2"]);
    assert_eq!(notes("a,1,\nb,2,\n", "--value 2") + &notes("a,1,x\nb,2,\n", ""), "");
}

#[test]
fn a_key_may_have_several_parts_but_two_rows_never_merge() {
    let (file, options) = ("shop,sku,n\na,b/c,1\na/b,c,2\n", "--key shop --key sku --value n");
    assert_has(&refused("a.csv", file, options), &["line 3", "--separator"]);
    let joined = loaded("a.csv", file, &format!("{options} --separator ::"));
    assert_eq!(joined, "a/b::c\t2\na::b/c\t1\n");
}

#[test]
fn a_title_a_total_and_keys_that_deceive_the_eye_are_stored_but_pointed_out() {
    let (sandbox, file) = (Sandbox::new(), "id,n\na\u{a0}b,1\ne\u{301},2\nTotal,3\n");
    let notes = sandbox.feed("load db - --key id --value n", file, 0).err;
    assert_has(&notes, &["line 4 looks like a total", "2 rows, from line 2 on, had a no-break"]);
    assert_has(&sandbox.feed("load b - --no-header", "Sales,\na,1\n", 0).err, &["like a title"]);
    assert_eq!(sandbox.run("scan db"), "Total\t3\na\u{a0}b\t1\ne\u{301}\t2\n");
}
