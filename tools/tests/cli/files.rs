//! The files that commands write, and those that they must leave alone.

use crate::sandbox::{Sandbox, assert_has, key};

fn with_input() -> Sandbox {
    let sandbox = Sandbox::with_table(10);
    sandbox.write("in.txt", (0..200).map(|n| key(n) + "\n").collect::<String>());
    sandbox
}

const WRITERS: [&str; 3] =
    ["report db -o", "bench --input in.txt --bits 4 --chart", "filter build in.txt -o"];

#[test]
fn only_a_file_that_the_tool_wrote_is_replaced() {
    let sandbox = with_input();
    sandbox.write("index.html", "<!DOCTYPE html><html lang=\"en\"><head><title>Mine</title>");
    sandbox.write("like-parquet", b"\x15 starts as Parquet's filters do");
    #[cfg(unix)]
    std::os::unix::fs::symlink("in.txt", sandbox.path("link")).unwrap();
    #[cfg(not(unix))]
    std::fs::hard_link(sandbox.path("in.txt"), sandbox.path("link")).unwrap();
    let victims = ["db/MANIFEST", "db/READERS", "in.txt", "index.html", "like-parquet", "link"];
    for (number, command) in WRITERS.iter().enumerate() {
        for victim in victims {
            let before = sandbox.read(victim);
            assert_has(&sandbox.error(&format!("{command} {victim}")), &["left as it is"]);
            assert!(sandbox.read(victim) == before, "{command} {victim}");
        }
        for _ in 0..2 {
            sandbox.run(&format!("{command} own-{number}"));
        }
    }
}

#[cfg(unix)]
mod permissions {
    use std::fs::{self, Permissions};
    use std::os::unix::fs::PermissionsExt;
    use std::process::Stdio;
    use std::thread;
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_replaced_file_keeps_its_mode() {
        let sandbox = with_input();
        for command in WRITERS {
            sandbox.run(&format!("{command} out"));
            fs::set_permissions(sandbox.path("out"), Permissions::from_mode(0o640)).unwrap();
            sandbox.run(&format!("{command} out"));
            assert_eq!(sandbox.path("out").metadata().unwrap().permissions().mode() & 0o777, 0o640);
            fs::remove_file(sandbox.path("out")).unwrap();
        }
    }

    #[test]
    fn the_stores_of_a_benchmark_are_private() {
        let sandbox = with_input();
        let is_private =
            |path: &std::path::Path| path.metadata().unwrap().permissions().mode() & 0o077 == 0;
        sandbox.run("bench --input in.txt --bits 4 --keep kept");
        assert!(is_private(&sandbox.path("kept/bits-4")));

        // The scratch directory is made first, and stays while the input is awaited.
        fs::create_dir(sandbox.path("tmp")).unwrap();
        let mut command = sandbox.command("bench --input -");
        command.env("TMPDIR", sandbox.path("tmp")).stdin(Stdio::piped()).stderr(Stdio::null());
        let mut bench = command.spawn().unwrap();
        let found = (0..600).find_map(|_| {
            thread::sleep(Duration::from_millis(50));
            fs::read_dir(sandbox.path("tmp"))
                .unwrap()
                .next()
                .map(|it| is_private(&it.unwrap().path()))
        });
        bench.wait().unwrap();
        assert_eq!(found, Some(true));
    }
}
