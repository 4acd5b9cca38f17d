//! The queue's storage. A job stays until it is finished, so each is done at least once.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use sievedb::typed::Typed;
use sievedb::{Cached, Db, Error, Expiry, Keyspace, Result, Transaction};
use tokio::time::timeout;

const LAST_ID: &str = "last id";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    pub owner: String,
    pub task: String,
    /// How often it has been taken. Only the latest taker can finish it.
    pub attempt: u32,
}

#[derive(Clone, Copy)]
pub struct Limits {
    /// The quota: how long an owner's unfinished tasks may be together.
    pub bytes_per_owner: i64,
    /// How long a worker has a job to itself.
    pub lease: Duration,
}

#[derive(Clone)]
pub struct Queue {
    db: Db,
    jobs: Typed<u64, Job>,
    /// A lease is a key that expires, so a worker that dies needs no cleaning up after.
    leases: Typed<u64, ()>,
    /// A counter for each owner.
    usage: Keyspace,
    /// Ids come from memory. If each push read the stored one, all pushes would conflict.
    last_id: Arc<AtomicU64>,
    limits: Limits,
}

enum Search {
    Found(u64, Job),
    /// No job is free, and no lease ends sooner than this.
    Wait(Duration),
}

impl Queue {
    pub fn new(db: Db, limits: Limits) -> Result<Self> {
        Ok(Self {
            jobs: db.typed("jobs")?,
            leases: db.typed("leases")?,
            usage: db.keyspace("usage")?,
            last_id: Arc::new((number(db.get(LAST_ID)?.as_deref()) as u64).into()),
            db,
            limits,
        })
    }

    /// Stores the tasks that fit the owner's quota, in one commit, and returns their ids.
    pub async fn push(
        &self,
        owner: &str,
        tasks: impl IntoIterator<Item = &str>,
    ) -> Result<Vec<Option<u64>>> {
        let number_job = |task: &str| {
            let job = Job { owner: owner.into(), task: task.into(), attempt: 0 };
            (self.last_id.fetch_add(1, Relaxed) + 1, job)
        };
        let jobs: Arc<[_]> = tasks.into_iter().map(number_job).collect();
        self.transact(move |queue, tx| {
            jobs.iter().map(|(id, job)| Ok(queue.admit(tx, *id, job)?.then_some(*id))).collect()
        })
        .await
    }

    fn admit(&self, tx: &mut Transaction, id: u64, job: &Job) -> Result<bool> {
        let before = tx.savepoint();
        self.jobs.insert_in(tx, &id, job);
        tx.update(&self.db, LAST_ID, move |old| Some(number(old).max(id as i64).to_be_bytes()));
        tx.add(&self.usage, &job.owner, job.task.len() as i64);
        // Reading the counter makes pushes of one owner conflict, and that keeps the quota exact.
        let used = number(tx.get(&self.usage, &job.owner)?.as_deref());
        let fits = used <= self.limits.bytes_per_owner;
        if !fits {
            tx.rollback_to(before);
        }
        Ok(fits)
    }

    /// Leases the oldest job that nobody holds, and waits for one if need be.
    pub async fn take(&self) -> Result<(u64, Job)> {
        loop {
            // Watching before the search means that no job can slip in between the two.
            let jobs = self.jobs.clone();
            let mut changes = blocking(move || jobs.watch(&())).await;
            match self.transact(Self::lease_oldest).await? {
                Search::Found(id, job) => return Ok((id, job)),
                // Whatever wakes us, even an error, the next search finds out what has happened.
                Search::Wait(at_most) => _ = timeout(at_most, changes.next_async()).await,
            }
        }
    }

    fn lease_oldest(&self, tx: &mut Transaction) -> Result<Search> {
        let mut wait = self.limits.lease;
        for entry in self.jobs.range_in(tx, ..) {
            let (id, mut job) = entry?;
            match tx.expiry(self.leases.raw(), self.leases.encode_key(&id)?)? {
                Some(Expiry::At(end)) => {
                    wait = wait.min(end.duration_since(SystemTime::now()).unwrap_or_default());
                }
                _ => {
                    job.attempt += 1;
                    self.jobs.insert_in(tx, &id, &job);
                    self.leases.insert_with_ttl_in(tx, &id, &(), self.limits.lease);
                    return Ok(Search::Found(id, job));
                }
            }
        }
        Ok(Search::Wait(wait))
    }

    /// Removes a job that was taken and frees its share of the quota, unless it has been taken again.
    pub async fn finish(&self, id: u64, attempt: u32) -> Result<bool> {
        self.transact(move |queue, tx| {
            let job = queue.jobs.get_in(tx, &id)?;
            let Some(job) = job.filter(|job| job.attempt == attempt && attempt > 0) else {
                return Ok(false);
            };
            queue.jobs.remove_in(tx, &id);
            queue.leases.remove_in(tx, &id);
            // The counter is not read, so workers that finish one owner's jobs do not conflict.
            tx.add(&queue.usage, &job.owner, -(job.task.len() as i64));
            Ok(true)
        })
        .await
    }

    /// How much of the owner's quota is in use.
    pub async fn usage(&self, owner: &str) -> Result<i64> {
        let value = match self.usage.get_cached(owner)? {
            Cached::Value(value) => Some(value),
            Cached::Absent => None,
            Cached::WouldWait => {
                let (usage, owner) = (self.usage.clone(), owner.to_owned());
                blocking(move || usage.get(owner)).await?
            }
        };
        Ok(number(value.as_deref()))
    }

    /// Runs `body` until its transaction commits. Its reads may wait for the disk, so it runs on
    /// a thread that may block. The longer wait, for the sync, takes no thread.
    async fn transact<T: Send + 'static>(
        &self,
        body: impl Fn(&Self, &mut Transaction) -> Result<T> + Clone + Send + 'static,
    ) -> Result<T> {
        loop {
            let (queue, body, mut tx) = (self.clone(), body.clone(), self.db.begin());
            let (output, tx) = blocking(move || body(&queue, &mut tx).map(|it| (it, tx))).await?;
            match tx.commit_async().await {
                Err(Error::Conflict) => {}
                outcome => return outcome.map(|()| output),
            }
        }
    }
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    tokio::task::spawn_blocking(work).await.expect("the work does not panic")
}

fn number(value: Option<&[u8]>) -> i64 {
    value.map_or(0, |bytes| i64::from_be_bytes(bytes.try_into().expect("only numbers go there")))
}
