//! Turns saved results into Markdown: medians, and sievedb's lead.

use crate::engines::Name;
use crate::plan::{Suite, TUNING_SETS};
use crate::results::Results;
use crate::rows::{self, Unit};

const PREFACE: &str = "# Results

`benches/peers/run --render` generates this page from saved figures, so do not edit it.
[README.md](README.md) has the method, and [docs/performance.md](../../docs/performance.md) says what the figures mean.

Lead is the best figure of any set-up of RocksDB (but zstd) or fjall, over sievedb's. Above 1×, sievedb is ahead.
";

const B_TREE_NOTE: &str = "LMDB and redb are filled by large sorted transactions. Their loads and \
    overwrites stop after the time box, and their loads start from an empty store.";

const LOAD_NOTE: &str = "On the random shape the single load has all records, and the batch load and \
    the overwrite 30% as many. On the others one store takes 40% singly and then 60% in batches.";

/// The whole of results.md.
pub fn page(all: &[Results]) -> String {
    all.iter().fold(PREFACE.to_owned(), |page, results| page + "\n" + &section(results))
}

/// What one command measured: a table for each case.
pub fn section(results: &Results) -> String {
    let header = &results.header;
    let size = match header.suite {
        Suite::Real => format!("Up to {} records", header.records),
        Suite::Values => format!("{} kB of values", header.records),
        _ => format!("{} records", header.records),
    };
    let (budget, machine, versions) = (header.budget >> 20, &header.machine, &header.versions);
    let mut paragraphs = vec![
        format!("## {}", header.suite.name()),
        format!("```sh\n{}\n```", command(&header.arguments)),
        format!("{size} and a budget of {budget} MiB, on {machine}. {versions}."),
    ];
    if results.engines().iter().any(|engine| engine.is_b_tree()) {
        paragraphs.push(B_TREE_NOTE.to_owned());
    }
    if header.suite == Suite::Main {
        paragraphs.push(LOAD_NOTE.to_owned());
    }
    paragraphs.extend(header.suite.plan().cases.iter().filter_map(|case| table(results, case)));
    paragraphs.join("\n\n") + "\n"
}

/// The command as a reader could type it: quoted, and without the paths of whoever ran it.
fn command(arguments: &[String]) -> String {
    let mut words = vec!["benches/peers/run".to_owned()];
    let mut arguments = arguments.iter();
    while let Some(argument) = arguments.next() {
        let option =
            ["--baseline", "--dir", "--out", "-o"].into_iter().find(|it| argument.starts_with(it));
        if option == Some(argument) {
            arguments.next();
        }
        match option {
            Some("--baseline") => words.push("--baseline CHECKOUT".to_owned()),
            Some(_) => {}
            None if argument.contains('*') => words.push(format!("'{argument}'")),
            None => words.push(argument.clone()),
        }
    }
    words.join(" ")
}

/// `None` if the case was not measured.
fn table(results: &Results, case: &str) -> Option<String> {
    let runs = |row, engine| results.runs(case, row, engine).len();
    let mut engines = results.engines();
    engines.retain(|&engine| rows::ALL.iter().any(|row| runs(row.id, engine) > 0));
    let counts =
        rows::ALL.iter().flat_map(|row| engines.iter().map(|&engine| runs(row.id, engine)));
    let basis = match counts.filter(|&count| count > 0).min()? {
        1 => "one run".to_owned(),
        count => format!("medians of {count} runs"),
    };
    let role = match results.header.suite {
        Suite::Real if TUNING_SETS.contains(&case) => ", for tuning",
        Suite::Real => ", held out",
        _ => "",
    };
    let has_growth = case == "large-store";
    let mut columns = Vec::from_iter(engines.iter().map(|engine| engine.label()));
    columns.push("lead");
    columns.extend(has_growth.then_some("growth"));

    let mut lines = vec![
        format!("### {case}{role} ({basis})\n"),
        format!("| work | {} |", columns.join(" | ")),
        format!("|---|{}", "--:|".repeat(columns.len())),
    ];
    for row in rows::ALL.iter().filter(|row| engines.iter().any(|&engine| runs(row.id, engine) > 0))
    {
        let medians = engines.iter().map(|&engine| results.median(case, row.id, engine));
        let mut cells = Vec::from_iter(medians.map(|median| cell(row.unit, median)));
        cells.push(cell(Unit::Ratio, results.lead(case, row.id)));
        if has_growth {
            let ours = |case| results.median(case, row.id, Name::Sievedb);
            let growth = ours(case).zip(ours("small-store")).map(|(large, small)| large / small);
            cells.push(cell(Unit::Ratio, growth));
        }
        lines.push(format!("| {} | {} |", row.label, cells.join(" | ")));
    }
    Some(lines.join("\n"))
}

fn cell(unit: Unit, value: Option<f64>) -> String {
    value.filter(|value| value.is_finite()).map_or("–".to_owned(), |value| unit.show(value))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::Figure;
    use crate::results::Header;

    #[test]
    fn a_command_is_quoted_and_loses_its_paths() {
        let typed = "real -o /a --dir=/b --baseline /c -r get* -o/d --runs 1";
        let arguments = Vec::from_iter(typed.split(' ').map(str::to_owned));
        assert_eq!(
            command(&arguments),
            "benches/peers/run real --baseline CHECKOUT -r 'get*' --runs 1"
        );
    }

    #[test]
    fn a_row_has_medians_the_lead_over_the_best_peer_and_growth() {
        let figures = [
            ("small-store", Name::Sievedb, 50.0),
            ("large-store", Name::Sievedb, 100.0),
            ("large-store", Name::Sievedb, 900.0),
            ("large-store", Name::Sievedb, 200.0),
            ("large-store", Name::Rocksdb, 800.0),
            ("large-store", Name::Fjall2k, 600.0),
        ];
        let figure = |(case, engine, value): (&str, _, _)| Figure {
            case: case.into(),
            row: "call-get".into(),
            engine,
            value,
        };
        let header = Header::describe(Suite::Breadth, 10_000, 1 << 20, None).unwrap();
        let page = page(&[Results { header, figures: figures.map(figure).into() }]);
        assert!(page.contains("| get | 50.0 ns | – |\n"), "{page}");
        assert!(page.ends_with("| get | 200 ns | 800 ns | 600 ns | 3.00× | 4.00× |\n"), "{page}");
    }
}
