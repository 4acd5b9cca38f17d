//! Sends Raft's messages to other nodes, as MessagePack in `POST /raft/TARGET/KIND`.
//!
//! The path names the target, so that a node which has taken over another's address refuses them.

use std::io::{self, BufWriter, Write};
use std::time::Duration;

use http_body_util::BodyExt;
use http_body_util::channel::{Channel, Sender};
use hyper::Method;
use hyper::body::Bytes;
use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::RPCOption;
use openraft::raft::{
    AppendEntriesRequest, AppendError, AppendResult, ConflictHint, SnapshotResponse, VoteRequest,
    VoteResponse,
};
use openraft::type_config::alias::{LogIdOf, VoteOf};
use openraft::{BasicNode, RaftNetworkFactory, RaftNetworkV2};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sievedb_raft::kv::{Snapshot, SnapshotFiles, TypeConfig};
use tokio::runtime::Handle;

use crate::client::{Body, Connection, body};
use crate::reply::blocking;

/// openraft suggests one heartbeat's time, which is too little to send and sync 20 MiB.
const MESSAGE_TIMEOUT: Duration = Duration::from_secs(5);
/// A snapshot gets a minute, plus the time that its bytes would take at this rate.
const SLOWEST_BYTES_A_SECOND: u64 = 2 << 20;

/// An [`AppendResult`] that can be serialized.
#[derive(Serialize, Deserialize)]
pub enum Appended {
    UpTo(Option<LogIdOf<TypeConfig>>),
    Conflict(LogIdOf<TypeConfig>, Option<Vec<LogIdOf<TypeConfig>>>),
    HigherVote(VoteOf<TypeConfig>),
}

impl Appended {
    pub fn of(result: AppendResult<TypeConfig>) -> Self {
        match result {
            Ok(last) => Self::UpTo(last),
            Err(AppendError::Conflict { log_id, hint }) => {
                Self::Conflict(log_id, hint.map(|hint| hint.log_ids))
            }
            Err(AppendError::HigherVote(vote)) => Self::HigherVote(vote),
        }
    }

    fn into_result(self) -> AppendResult<TypeConfig> {
        match self {
            Self::UpTo(last) => Ok(last),
            Self::Conflict(log_id, hint) => {
                Err(AppendError::Conflict { log_id, hint: hint.map(ConflictHint::new) })
            }
            Self::HigherVote(vote) => Err(AppendError::HigherVote(vote)),
        }
    }
}

pub fn encode(message: &impl Serialize) -> io::Result<Bytes> {
    rmp_serde::to_vec(message).map(Bytes::from).map_err(io::Error::other)
}

pub struct Network;

impl RaftNetworkFactory<TypeConfig> for Network {
    type Network = Peer;

    async fn new_client(&mut self, id: u64, node: &BasicNode) -> Peer {
        Peer { id, connection: Connection::to(&node.addr) }
    }
}

pub struct Peer {
    id: u64,
    connection: Connection,
}

impl Peer {
    async fn post<T: DeserializeOwned>(
        &mut self,
        kind: &str,
        body: Body,
        timeout: Duration,
    ) -> io::Result<T> {
        let path = format!("/raft/{}/{kind}", self.id);
        let answer = self.connection.send(Method::POST, &path, body);
        let answer = tokio::time::timeout(timeout, answer).await??;
        if !answer.status().is_success() {
            return Err(io::Error::other(String::from_utf8_lossy(answer.body()).trim()));
        }
        rmp_serde::from_slice(answer.body()).map_err(io::Error::other)
    }

    async fn call<T: DeserializeOwned>(
        &mut self,
        kind: &str,
        message: impl Serialize,
    ) -> Result<T, RPCError<TypeConfig>> {
        let message = encode(&message).map_err(|error| Unreachable::new(&error))?;
        let answer = self.post(kind, body(message), MESSAGE_TIMEOUT).await;
        Ok(answer.map_err(|error| Unreachable::new(&error))?)
    }

    /// The body is the vote and then the snapshot's stream.
    async fn stream(
        &mut self,
        vote: VoteOf<TypeConfig>,
        files: SnapshotFiles,
    ) -> io::Result<SnapshotResponse<TypeConfig>> {
        let (size, files) = blocking(move || Ok((files.size()?, files))).await?;
        let (sender, channel) = Channel::new(4);
        let mut output = BufWriter::new(BodyWriter(sender));
        let id = self.id;
        tokio::task::spawn_blocking(move || {
            let sent = encode(&vote).and_then(|vote| output.write_all(&vote));
            // A broken pipe means that the request has ended, and has an error of its own.
            if let Err(error) = sent.and_then(|()| files.send(output))
                && error.kind() != io::ErrorKind::BrokenPipe
            {
                eprintln!("cannot send a snapshot to node {id}: {error}");
            }
        });
        let timeout = Duration::from_secs(60 + size / SLOWEST_BYTES_A_SECOND);
        self.post("snapshot", channel.boxed(), timeout).await
    }
}

/// Lets a blocking thread write a request's body, no faster than the socket takes it.
struct BodyWriter(Sender<Bytes>);

impl Write for BodyWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let sent = Handle::current().block_on(self.0.send_data(Bytes::copy_from_slice(bytes)));
        sent.map(|()| bytes.len()).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl RaftNetworkV2<TypeConfig> for Peer {
    type SnapshotData = SnapshotFiles;

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<TypeConfig>,
        _: RPCOption,
    ) -> Result<AppendResult<TypeConfig>, RPCError<TypeConfig>> {
        self.call("append", request).await.map(Appended::into_result)
    }

    async fn vote(
        &mut self,
        request: VoteRequest<TypeConfig>,
        _: RPCOption,
    ) -> Result<VoteResponse<TypeConfig>, RPCError<TypeConfig>> {
        self.call("vote", request).await
    }

    async fn pre_vote(
        &mut self,
        request: VoteRequest<TypeConfig>,
        _: RPCOption,
    ) -> Result<VoteResponse<TypeConfig>, RPCError<TypeConfig>> {
        self.call("pre-vote", request).await
    }

    async fn full_snapshot(
        &mut self,
        vote: VoteOf<TypeConfig>,
        snapshot: Snapshot,
        cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<TypeConfig>, StreamingError<TypeConfig>> {
        tokio::select! {
            closed = cancel => Err(closed.into()),
            answer = self.stream(vote, snapshot.snapshot) => {
                Ok(answer.map_err(|error| Unreachable::new(&error))?)
            }
        }
    }
}
