//! A durable job queue that is served over TCP, from one executor thread.
//!
//! Start it with `cargo run --example job_queue -- DIRECTORY 127.0.0.1:7878`, and connect with `nc`.
//! Each line gets one line in reply:
//!
//! | request | reply |
//! |---|---|
//! | `push OWNER TASK;TASK;…` | for each task its id, or `over-quota` |
//! | `take` | `ID ATTEMPT TASK`, as soon as there is a job that nobody holds |
//! | `done ID ATTEMPT` | `ok`, or `lost` if that attempt does not hold the job |
//! | `usage OWNER` | the bytes of the owner's unfinished tasks |

mod queue;
#[cfg(test)]
mod tests;

use std::time::Duration;

use sievedb::Db;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use crate::queue::{Limits, Queue};

type Failure = Box<dyn std::error::Error + Send + Sync>;

const LIMITS: Limits = Limits { bytes_per_owner: 1 << 20, lease: Duration::from_secs(30) };
const MAX_REQUEST_LEN: u64 = 64 << 10;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Failure> {
    let [_, directory, address] = &Vec::from_iter(std::env::args())[..] else {
        return Err("usage: job_queue DIRECTORY ADDRESS".into());
    };
    let queue = Queue::new(Db::open(directory)?, LIMITS)?;
    let listener = TcpListener::bind(address).await?;
    println!("listening on {}", listener.local_addr()?);
    serve(queue, listener).await
}

async fn serve(queue: Queue, listener: TcpListener) -> Result<(), Failure> {
    loop {
        tokio::spawn(converse(queue.clone(), listener.accept().await?.0));
    }
}

/// It ends when the client hangs up, or sends a line that is too long.
async fn converse(queue: Queue, stream: TcpStream) -> std::io::Result<()> {
    let mut stream = BufReader::new(stream);
    loop {
        let mut line = String::new();
        (&mut stream).take(MAX_REQUEST_LEN).read_line(&mut line).await?;
        let Some(request) = line.strip_suffix('\n') else { return Ok(()) };
        let reply = answer(&queue, request.trim()).await;
        let reply = reply.unwrap_or_else(|error| format!("error: {error}"));
        stream.write_all(format!("{reply}\n").as_bytes()).await?;
    }
}

async fn answer(queue: &Queue, request: &str) -> Result<String, Failure> {
    Ok(match Vec::from_iter(request.splitn(3, ' '))[..] {
        ["push", owner, tasks] => {
            let ids = queue.push(owner, tasks.split(';')).await?;
            let show = |id: Option<u64>| id.map_or("over-quota".into(), |id| id.to_string());
            Vec::from_iter(ids.into_iter().map(show)).join(" ")
        }
        ["take"] => {
            let (id, job) = queue.take().await?;
            format!("{id} {} {}", job.attempt, job.task)
        }
        ["done", id, attempt] => {
            if queue.finish(id.parse()?, attempt.parse()?).await? { "ok" } else { "lost" }.into()
        }
        ["usage", owner] => queue.usage(owner).await?.to_string(),
        _ => return Err("the requests are push, take, done and usage".into()),
    })
}
