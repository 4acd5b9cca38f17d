//! The main suite. Most rows share one large store: it is loaded, read, changed and read cold.

use anyhow::{Result, bail};

use super::{prefixes, range_deletes, transfers, writes, ycsb};
use crate::data::{Data, Scratch, absent, present};
use crate::engines::{Engine, Name, Span};
use crate::job::Job;
use crate::random::{Rng, Zipf};
use crate::store::{BATCH, GET_ROWS, Latencies, Lookup, Store};
use crate::{heap, os, timing};

const READ_ROWS: &[&str] = &[
    "get-2",
    "get-zipf",
    "get-many",
    "get-many-present",
    "scan",
    "scan-back",
    "scan-owned",
    "seek-50",
];
const STEADY_ROWS: [&str; 3] = ["steady-get-absent", "steady-get", "steady-get-mixed"];
const COLD_ROWS: &[&str] = &["cold", "cold-reads", "cold-bytes", "cold-many"];
/// How many keys the rows `get-many-present` and `cold-many` ask for at once.
const MANY: u64 = 500;

/// How the large store gets its records. Loads take most of the suite's time, so each serves as
/// many rows as it can.
#[derive(Clone, Copy, PartialEq)]
enum Loading {
    /// One by one.
    Singly,
    /// Two fifths one by one, and the rest in batches.
    Split,
    /// Untimed, with probes for wasted reads. Ribbon writes as Bloom does, plus a costlier filter.
    Probed,
    /// Untimed, by large sorted transactions. Timed loads go to other stores.
    Sorted,
}

impl Loading {
    fn of(job: &Job) -> Self {
        match job.engine {
            Name::Lmdb | Name::Redb => Self::Sorted,
            Name::Ribbon => Self::Probed,
            _ if job.case == "random" => Self::Singly,
            _ => Self::Split,
        }
    }

    fn rows(self) -> &'static [&'static str] {
        match self {
            Self::Singly | Self::Sorted => {
                &["load", "put-p999", "put-max", "disk", "written", "heap"]
            }
            Self::Split => {
                &["load", "put-p999", "put-max", "disk", "written", "heap", "load-batch"]
            }
            Self::Probed => &["wasted", "filter-bits", "disk"],
        }
    }
}

pub fn run<E: Engine>(job: &Job) -> Result<()> {
    let data = match job.case.as_str() {
        "random" => Data::random(job.records),
        "sequential" => Data::sequential(job.records),
        "paths" => Data::paths(job.records),
        other => bail!("no shape is called {other}"),
    };
    if job.to_be_killed {
        return writes::fill_log_and_wait::<E>(job, &data);
    }
    let loading = Loading::of(job);
    let rows = [
        loading.rows(),
        &GET_ROWS,
        READ_ROWS,
        &STEADY_ROWS,
        ycsb::ROWS,
        &["overwrite", "reopen"],
        COLD_ROWS,
    ];
    if job.wants_any(&rows.concat()) {
        large_store::<E>(job, &data, loading)?;
    }
    if matches!(loading, Loading::Singly | Loading::Sorted) {
        job.row("load-batch", || {
            Store::<E>::create(job, &data, job.setup())?.load_batches(0..data.len * 3 / 10)
        })?;
    }
    if matches!(loading, Loading::Singly | Loading::Split) {
        job.row("reopen-killed", || writes::reopen_killed::<E>(job, &data))?;
    }
    job.row("synced", || writes::synced::<E>(job, &data, 1))?;
    job.row("synced-8", || writes::synced::<E>(job, &data, 8))?;
    if job.engine == Name::Sievedb {
        writes::bare(job, &data)?;
    }
    // These rows make their own keys, or take too long to repeat for every shape.
    if job.case == "random" {
        if loading == Loading::Singly && job.wants_any(&["wasted", "filter-bits"]) {
            probed_load(&Store::<E>::create(job, &data, job.setup())?)?;
        }
        writes::queue::<E>(job)?;
        transfers::run::<E::Bank>(job)?;
        prefixes::run::<E>(job)?;
        range_deletes::run::<E>(job)?;
    }
    Ok(())
}

fn large_store<E: Engine>(job: &Job, data: &Data, loading: Loading) -> Result<()> {
    let mut versions = vec![0; data.len as usize];
    let mut latencies = Latencies::for_puts(data.len);
    let heap = heap::Watch::start();

    let store = Store::<E>::create(job, data, job.setup())?;
    let written_before = os::bytes_written()?;
    if job.wants_any(loading.rows()) {
        load(&store, loading, &mut latencies)?;
    } else {
        store.fill()?;
    }
    reads(&store)?;
    let counts_bytes = matches!(loading, Loading::Singly | Loading::Split) && job.wants("written");
    if !job.engine.is_b_tree() && (counts_bytes || job.wants_any(&STEADY_ROWS)) {
        store.reach_steady_state()?;
        if counts_bytes {
            // Only now, since reads may set off merges too.
            let written = os::bytes_written()? - written_before;
            job.report("written", written as f64 / (data.len as f64 * data.record_bytes()));
        }
        store.uniform_gets(STEADY_ROWS)?;
    }
    ycsb::run(&store, &mut versions)?;
    if loading != Loading::Probed {
        job.row("overwrite", || overwrite(&store, &mut versions))?;
    }
    if job.engine.is_sievedb() || job.engine.family() == Name::Fjall {
        job.report("heap", heap.peak_percent_of(store.setup.budget));
    }

    if job.wants("reopen") || job.wants_any(COLD_ROWS) {
        let mut rng = Rng::new("reopened");
        let mut draw = || {
            let index = rng.below(data.len);
            (present(index), Some(versions[index as usize]))
        };
        let (store, took) = store.reopen(draw())?;
        job.report("reopen", took);
        if job.wants_any(COLD_ROWS) {
            cold_gets(&store, draw)?;
        }
    }
    Ok(())
}

fn load<E: Engine>(store: &Store<E>, loading: Loading, latencies: &mut Latencies) -> Result<()> {
    let Store { job, data, .. } = store;
    let stored = data.len as f64 * data.record_bytes();
    let mut singly = |store: &Store<E>, count| {
        job.report("load", store.load_singly(count, latencies)?);
        job.report("put-p999", latencies.p999());
        job.report("put-max", latencies.longest.as_nanos() as f64);
        anyhow::Ok(())
    };
    match loading {
        Loading::Singly => singly(store, data.len)?,
        Loading::Split => {
            singly(store, data.len * 2 / 5)?;
            job.report("load-batch", store.load_batches(data.len * 2 / 5..data.len)?);
        }
        Loading::Probed => probed_load(store)?,
        Loading::Sorted => {
            singly(&Store::create(job, data, job.setup())?, data.len)?;
            store.fill()?;
        }
    }
    job.report("disk", os::disk_bytes(store.dir.path()) as f64 / stored);
    Ok(())
}

fn reads<E: Engine>(store: &Store<E>) -> Result<()> {
    let job = store.job;
    if job.engine == Name::Lmdb {
        // Fault its pages into the map, which the warm-up alone is too short for.
        store.engine.scan(Span::All, |_, _| true)?;
    }
    store.uniform_gets(GET_ROWS)?;
    job.row("get-2", || store.concurrent_gets(2))?;
    job.row("get-zipf", || {
        let zipf = Zipf::new(store.data.len);
        let popular = |rng: &mut Rng| (present(zipf.scattered(rng)), Some(0));
        // Every cache gets the same time to fill: five time boxes.
        for round in 0..4 {
            store.gets(&format!("zipf warm-up {round}"), popular)?;
        }
        store.gets("zipf", popular)
    })?;
    job.row("get-many", || {
        let mut rng = Rng::new("get-many");
        let mut draw = || {
            if rng.percent(10) { store.any_present(&mut rng) } else { store.any_absent(&mut rng) }
        };
        timing::rounds(job.time_box(), || store.lookups(BATCH, true, &mut draw))
    })?;
    job.row("get-many-present", || {
        let mut rng = Rng::new("get-many-present");
        timing::rounds(job.time_box(), || store.lookups(MANY, true, || store.any_present(&mut rng)))
    })?;
    job.row("scan", || store.full_scan(Span::All))?;
    job.row("scan-back", || store.full_scan(Span::Backwards))?;
    // The B-trees only lend their entries, and Ribbon scans as Bloom does.
    if job.case == "random"
        && (job.engine.is_sievedb() || matches!(job.engine.family(), Name::Rocksdb | Name::Fjall))
    {
        job.row("scan-owned", || store.full_scan(Span::Owned))?;
    }
    job.row("seek-50", || {
        let (mut rng, mut buffer) = (Rng::new("seek"), Scratch::default());
        timing::repeat(job.time_box(), || {
            store.seek([rng.below(store.data.len); 2], 50, &mut buffer)
        })
    })
}

fn overwrite<E: Engine>(store: &Store<E>, versions: &mut [u8]) -> Result<f64> {
    const VERSION: u8 = u8::MAX;
    store.engine.settle()?;
    let (mut rng, mut buffer) = (Rng::new("overwrite"), Scratch::default());
    store.sustain(store.data.len * 3 / 10, |_| {
        let index = rng.below(store.data.len);
        versions[index as usize] = VERSION;
        store.put(index, VERSION, &mut buffer)
    })
}

/// Gets from a store that has just been opened, with its files out of the page cache.
fn cold_gets<E: Engine>(store: &Store<E>, mut draw: impl FnMut() -> Lookup) -> Result<()> {
    // Few enough that a page is seldom asked for twice.
    let count = (store.data.len / 2_500).max(100);
    if !store.job.engine.is_b_tree() {
        // Filters and indexes may be fetched when first needed rather than at opening.
        let mut rng = Rng::new("metadata");
        store.lookups(50 * count, false, || store.any_absent(&mut rng))?;
    }
    store.engine.settle()?;
    let (job, dir) = (store.job, store.dir.path());
    os::evict(dir)?;
    let (reads, bytes) = (os::device_reads(dir), os::device_bytes_read()?);
    job.report("cold", store.lookups(count, false, &mut draw)?);
    job.report("cold-bytes", (os::device_bytes_read()? - bytes) as f64 / count as f64);
    if let Some((before, after)) = reads.zip(os::device_reads(dir)) {
        job.report("cold-reads", (after - before) as f64 / count as f64);
    }
    job.row("cold-many", || {
        const BATCHES: u32 = 8;
        let batch = |_| os::evict(dir).and_then(|()| store.lookups(MANY, true, &mut draw));
        Ok((0..BATCHES).map(batch).sum::<Result<f64>>()? / f64::from(BATCHES))
    })
}

/// Counts the `read` calls that absent keys cause, at ten moments of an untimed load.
fn probed_load<E: Engine>(store: &Store<E>) -> Result<()> {
    const PROBES: u64 = 40_000;
    let Store { job, data, .. } = store;
    let (mut rng, mut reads) = (Rng::new("wasted"), 0);
    for tenth in 0..10 {
        let loaded = data.len * (tenth + 1) / 10;
        store.put_batches(data.len * tenth / 10..loaded)?;
        let draw = || (absent(rng.below(loaded)), None);
        reads += os::read_calls(|| store.lookups(PROBES, false, draw).map(drop))?;
    }
    job.report("wasted", 1000.0 * reads as f64 / (10 * PROBES) as f64);
    store.engine.settle()?;
    job.report("filter-bits", 8.0 * store.engine.filter_bytes()? as f64 / data.len as f64);
    Ok(())
}
