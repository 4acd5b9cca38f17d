//! Real processes are killed, paused and joined by a new member, while clients go on.
//!
//! `SEED=17` repeats a run's choices, though not its timing.

mod clients;
mod history;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use hyper::Method;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use self::clients::{Clients, to_answer, to_http};
use self::history::{History, Request};
use crate::client::{Connection, body};
use crate::cluster::{Cluster, PATIENCE, success};
use crate::node::PROGRAM;
use crate::support::noise;

/// With a snapshot this often, a node that was away mostly needs one to catch up.
const HURRIED: [&str; 3] = ["--election-timeout=200", "--memory=64", "--snapshot-every=100"];
/// While a large snapshot is sent, the log must keep the entries that come after it.
const CALM: [&str; 2] = ["--election-timeout=500", "--memory=64"];
const BALLAST_VALUE_LEN: usize = 256 << 10;
const NEW: u64 = 4;

struct Run {
    cluster: Cluster,
    clients: Clients,
    rng: Rng,
    counts: BTreeMap<&'static str, u64>,
}

impl Run {
    async fn start(stale: bool) -> Result<Self> {
        let seed = std::env::var("SEED").map_or(Ok(fastrand::u64(..)), |seed| seed.parse())?;
        println!("SEED={seed}");
        let cluster = Cluster::start(PROGRAM, &HURRIED).await?;
        let clients = Clients::start(cluster.addresses.values().cloned().collect(), stale, seed);
        Ok(Self { cluster, clients, rng: Rng::with_seed(seed), counts: BTreeMap::new() })
    }

    fn count(&mut self, what: &'static str) {
        *self.counts.entry(what).or_default() += 1;
    }

    async fn wait_for_answers(&self, count: u64) -> Result<()> {
        let answered = || self.clients.shared.history.lock().answered;
        let goal = answered() + count;
        let progress = async {
            while answered() < goal {
                sleep(Duration::from_millis(10)).await;
            }
        };
        timeout(PATIENCE, progress).await.context("the cluster stopped answering")
    }

    async fn wait_for(&self, id: u64, is_reached: impl Fn(&Value) -> bool) -> Result<Value> {
        let reached = async {
            loop {
                match self.cluster.status(id).await? {
                    status if is_reached(&status) => return Ok(status),
                    _ => sleep(Duration::from_millis(10)).await,
                }
            }
        };
        timeout(PATIENCE, reached).await.with_context(|| format!("node {id} did not get there"))?
    }

    /// Kills or pauses the leader, a follower or everyone, and mends that a little later.
    async fn fault(&mut self, is_kill: bool) -> Result<()> {
        let (leader, mut victims) = (self.cluster.leader().await?, Vec::new());
        victims.extend(self.cluster.running.keys());
        self.rng.shuffle(&mut victims);
        let whom = match self.rng.u8(..10) {
            0 => "of all nodes",
            1..6 => {
                victims = vec![leader];
                "of the leader"
            }
            _ => {
                victims = victims.into_iter().filter(|&id| id != leader).take(1).collect();
                "of a follower"
            }
        };
        self.count(whom);
        self.count(if is_kill { "kills" } else { "pauses" });
        let signal = |cluster: &Cluster, id, signal| {
            kill_process(Pid::from_child(&cluster.running[&id]), signal)
        };
        for &id in &victims {
            if !is_kill {
                signal(&self.cluster, id, Signal::STOP)?;
                continue;
            }
            if self.cluster.status(id).await?["snapshot_bytes_received"] != 0 {
                self.count("killed nodes that had been sent a snapshot");
            }
            self.cluster.kill(id)?;
        }
        sleep(Duration::from_millis(self.rng.u64(20..1500))).await;
        for id in victims {
            match is_kill {
                true => self.cluster.spawn(id).await?,
                false => signal(&self.cluster, id, Signal::CONT)?,
            }
        }
        self.wait_for_answers(40).await
    }

    async fn faults(&mut self, count: u64) -> Result<()> {
        for n in 0..count {
            self.fault(n % 2 == 0).await?;
        }
        Ok(())
    }

    /// Fills the cluster, and purges every log so that only a snapshot can bring a node up to date.
    async fn load(&mut self, values: u64) -> Result<()> {
        self.cluster.options = CALM.map(String::from).into();
        for id in 1..=3 {
            self.cluster.kill(id)?;
            self.cluster.spawn(id).await?;
        }
        for n in 0..values {
            let (path, value) = (format!("/kv/ballast{n:06}"), noise(n, BALLAST_VALUE_LEN));
            success(self.cluster.insist(Method::PUT, &path, value).await?)?;
        }
        self.catch_up().await?;
        for id in 1..=3 {
            self.cluster.call(id, Method::POST, "/compact", "").await?;
        }
        Ok(())
    }

    /// Waits until every node has applied all that had been answered.
    async fn catch_up(&self) -> Result<()> {
        let mark = self.clients.shared.now().to_string();
        success(self.cluster.insist(Method::PUT, "/kv/mark", mark.clone()).await?)?;
        for &id in self.cluster.running.keys() {
            let get = || self.cluster.call(id, Method::GET, "/kv/mark?stale", "");
            let seen = async {
                while !get().await.is_ok_and(|found| found == mark) {
                    sleep(Duration::from_millis(10)).await;
                }
            };
            timeout(PATIENCE, seen).await.with_context(|| format!("node {id} stays behind"))?;
        }
        Ok(())
    }

    /// Adds a member, and kills it once after its snapshot has begun to arrive.
    async fn grow(&mut self, values: u64) -> Result<()> {
        let size = values * BALLAST_VALUE_LEN as u64;
        let received = |status: &Value| status["snapshot_bytes_received"].as_u64().unwrap();
        self.cluster.spawn(NEW).await?;
        let address = self.cluster.addresses[&NEW].clone();
        self.clients.shared.addresses.lock().push(address.clone());
        let join = || self.cluster.insist(Method::PUT, "/members/4", address.clone());
        let first = tokio::select! {
            status = self.wait_for(NEW, |status| received(status) >= size / 4) => status?,
            answer = join() => success(answer?).map(|_| self.cluster.status(NEW))?.await?,
        };
        self.cluster.kill(NEW)?;
        self.cluster.spawn(NEW).await?;

        let start = Instant::now();
        // The first request may still be changing the membership, which refuses this one.
        while self.cluster.insist(Method::PUT, "/members/4", address.clone()).await?.status() != 200
        {
            ensure!(start.elapsed() < PATIENCE, "the new member is refused");
            sleep(Duration::from_millis(100)).await;
        }
        let status = self.wait_for(NEW, |status| status["voters"] == json!([1, 2, 3, NEW])).await?;
        let (first, second) = (received(&first), received(&status));
        println!(
            "node {NEW} got {first} bytes, was killed, and got {second} in {:.1?}",
            start.elapsed()
        );
        ensure!(first.max(second) >= size, "no whole snapshot was sent");

        self.catch_up().await?;
        for n in 0..values {
            let path = format!("/kv/ballast{n:06}?stale");
            let value = self.cluster.call(NEW, Method::GET, &path, "").await?;
            ensure!(value == noise(n, BALLAST_VALUE_LEN), "{path} is wrong on the new member");
        }
        Ok(())
    }

    /// The most memory that any running node has had resident, in MiB.
    fn peak_memory(&self) -> u64 {
        let peak = |child: &std::process::Child| {
            let status = std::fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap();
            let kib = status.split("VmHWM:").nth(1).unwrap().split_whitespace().next();
            kib.unwrap().parse::<u64>().unwrap() >> 10
        };
        self.cluster.running.values().map(peak).max().unwrap()
    }

    /// Reads every key once more from every replica, so that a write that any of them has lost
    /// since the clients moved on is in the history too.
    async fn finish(mut self) -> Result<History> {
        self.clients.stop().await;
        let shared = &self.clients.shared;
        let mut history = std::mem::take(&mut *shared.history.lock());
        let called = shared.now();
        self.catch_up().await?;
        for id in self.cluster.running.keys() {
            let mut node = Connection::to(&self.cluster.addresses[id]);
            for pair in Vec::from_iter(history.pairs.keys().copied()) {
                for request in [Request::ReadRegister, Request::ReadCounter] {
                    let (method, path, text) = to_http(pair, request, true);
                    let response =
                        timeout(PATIENCE, node.send(method, &path, body(text))).await??;
                    let answer = to_answer(request, &response).context("a read was refused")?;
                    history.record(pair, request, answer, (called, shared.now()));
                }
            }
        }
        let History { answered, unknown, pairs } = &history;
        println!("{:?}", self.counts);
        println!("{answered} answers and {unknown} unknown outcomes, on {} pairs", pairs.len());
        Ok(history)
    }
}

async fn stays_linearizable(faults: u64, mebibytes: u64) -> Result<()> {
    let (mut run, values) =
        (Run::start(false).await?, (mebibytes << 20) / BALLAST_VALUE_LEN as u64);
    let later = (faults / 20).max(2);
    run.faults(faults - later).await?;
    run.load(values).await?;
    run.grow(values).await?;
    println!("no node took more than {} MiB", run.peak_memory());
    ensure!(run.peak_memory() < 256, "memory grows with the snapshot");
    // Back to three, so that the new member's vote is needed.
    success(run.cluster.insist(Method::DELETE, "/members/1", "").await?)?;
    run.cluster.kill(1)?;
    run.clients.shared.addresses.lock().remove(0);
    run.faults(later).await?;

    let history = run.finish().await?;
    if let Some(pair) = history.violations().first() {
        panic!("this is not linearizable: {:#?}", history.pairs[pair]);
    }
    Ok(())
}

async fn is_caught_reading_stale(faults: u64) -> Result<()> {
    let mut run = Run::start(true).await?;
    run.faults(faults).await?;
    run.wait_for_answers(2000).await?;
    let history = run.finish().await?;
    let violations = history.violations().len();
    println!("the checker rejects {violations} of {} pairs", history.pairs.len());
    ensure!(violations > 0);
    Ok(())
}

#[tokio::test]
async fn a_few_faults_and_a_new_member_leave_a_linearizable_history() -> Result<()> {
    timeout(Duration::from_secs(600), stays_linearizable(6, 8)).await?
}

#[tokio::test]
async fn the_checker_rejects_stale_reads() -> Result<()> {
    timeout(Duration::from_secs(600), is_caught_reading_stale(2)).await?
}

#[tokio::test]
#[ignore = "takes minutes, and 12 GB of disk"]
async fn two_hundred_faults_and_a_gigabyte() -> Result<()> {
    timeout(Duration::from_secs(1800), stays_linearizable(200, 1024)).await?
}
