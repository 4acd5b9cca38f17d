//! The queue, through its socket and directly.

use std::collections::BTreeSet;

use tokio::time::timeout;

use super::*;

const LONG: Limits = Limits { bytes_per_owner: 10, lease: Duration::from_secs(3600) };

fn new_queue(limits: Limits) -> Queue {
    Queue::new(Db::temporary().unwrap(), limits).unwrap()
}

async fn ask(client: &mut BufReader<TcpStream>, request: &str) -> String {
    let mut reply = String::new();
    client.write_all(format!("{request}\n").as_bytes()).await.unwrap();
    client.read_line(&mut reply).await.unwrap();
    reply.trim_end().into()
}

#[tokio::test]
async fn a_client_pushes_takes_and_finishes_within_its_quota() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut client =
        BufReader::new(TcpStream::connect(listener.local_addr().unwrap()).await.unwrap());
    tokio::spawn(serve(new_queue(LONG), listener));
    for (request, reply) in [
        ("push ada resize;transcode;mail", "1 over-quota 3"),
        ("push bo transcode", "4"),
        ("usage ada", "10"),
        ("done 1 0", "lost"),
        ("take", "1 1 resize"),
        ("take", "3 1 mail"),
        ("done 1 1", "ok"),
        ("done 1 1", "lost"),
        ("usage ada", "4"),
        ("done one 1", "error: invalid digit found in string"),
    ] {
        assert_eq!(ask(&mut client, request).await, reply, "{request}");
    }
}

#[tokio::test]
async fn a_job_whose_lease_ends_goes_to_another_worker() {
    let queue = new_queue(Limits { lease: Duration::from_millis(30), ..LONG });
    queue.push("ada", ["resize"]).await.unwrap();
    let ((id, first), (again, second)) = (queue.take().await.unwrap(), queue.take().await.unwrap());
    assert_eq!(id, again);
    assert!(!queue.finish(id, first.attempt).await.unwrap());
    assert!(queue.finish(id, second.attempt).await.unwrap());
}

#[tokio::test]
async fn waiting_workers_are_woken_and_each_job_goes_to_one() {
    let queue = new_queue(Limits { bytes_per_owner: 1000, ..LONG });
    assert!(timeout(Duration::from_millis(20), new_queue(LONG).take()).await.is_err());
    let work = |queue: Queue| async move {
        let (id, job) = queue.take().await.unwrap();
        assert!(queue.finish(id, job.attempt).await.unwrap());
        id
    };
    let workers = Vec::from_iter((0..12).map(|_| tokio::spawn(work(queue.clone()))));
    let (mut pushed, mut done) = (BTreeSet::new(), BTreeSet::new());
    for _ in &workers {
        pushed.extend(queue.push("ada", ["resize"]).await.unwrap().into_iter().flatten());
    }
    for worker in workers {
        // That is far sooner than a worker would look again if nothing woke it.
        done.insert(timeout(Duration::from_secs(150), worker).await.unwrap().unwrap());
    }
    assert_eq!((done, queue.usage("ada").await.unwrap()), (pushed, 0));
}

#[tokio::test]
async fn pushes_at_once_cannot_overrun_a_quota() {
    let queue = new_queue(LONG);
    let push = |queue: Queue| async move { queue.push("ada", ["abc"]).await.unwrap()[0] };
    let mut admitted = 0;
    for task in Vec::from_iter((0..16).map(|_| tokio::spawn(push(queue.clone())))) {
        admitted += task.await.unwrap().iter().count();
    }
    assert_eq!((admitted, queue.usage("ada").await.unwrap()), (3, 9));
}

#[tokio::test]
async fn jobs_leases_and_ids_survive_a_restart() {
    let dir = tempfile::tempdir().unwrap();
    let db = Db::open(dir.path()).unwrap();
    let queue = Queue::new(db.clone(), LONG).unwrap();
    queue.push("ada", ["a", "b"]).await.unwrap();
    queue.take().await.unwrap();
    let (id, job) = queue.take().await.unwrap();
    assert!(queue.finish(id, job.attempt).await.unwrap());
    db.close().unwrap();

    let queue = Queue::new(Db::open(dir.path()).unwrap(), LONG).unwrap();
    assert_eq!(queue.push("ada", ["c"]).await.unwrap(), [Some(3)]);
    assert_eq!(queue.take().await.unwrap().1.task, "c");
    assert_eq!(queue.usage("ada").await.unwrap(), 2);
    assert!(queue.finish(1, 1).await.unwrap());
}
