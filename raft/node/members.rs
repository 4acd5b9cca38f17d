//! The requests that form a cluster, change it and show it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use hyper::StatusCode;
use hyper::body::Bytes;
use hyper::http::uri::Authority;
use openraft::async_runtime::WatchReceiver;
use openraft::{BasicNode, ChangeMembers, RaftMetrics};
use serde_json::json;
use sievedb_raft::kv::TypeConfig;

use crate::node::Node;
use crate::reply::{Failure, Reply, within};

/// A new member may first have to be sent a large snapshot.
const TIMEOUT: Duration = Duration::from_secs(600);

fn node_at(address: &str) -> Result<BasicNode, Failure> {
    match address.parse::<Authority>() {
        Ok(parsed) if parsed.port().is_some() => Ok(BasicNode::new(address)),
        _ => Err(Failure::bad_request(format!("{address:?} is not a host and a port"))),
    }
}

async fn wait_until(
    node: &Node,
    is_done: impl Fn(&RaftMetrics<TypeConfig>) -> bool + Send,
) -> Result<(), Failure> {
    let wait = node.raft.wait(Some(TIMEOUT));
    wait.metrics(is_done, "the request").await.map(drop).map_err(Failure::outcome_unknown)
}

pub async fn init(node: &Node, json: &[u8]) -> Reply {
    let addresses: BTreeMap<u64, String> =
        serde_json::from_slice(json).map_err(Failure::bad_request)?;
    let members = addresses.iter().map(|(&id, address)| Ok((id, node_at(address)?)));
    let members = members.collect::<Result<BTreeMap<_, _>, Failure>>()?;
    let formed = node.raft.initialize(members).await;
    formed.map(|()| Bytes::new()).map_err(|error| Failure::new(StatusCode::CONFLICT, error))
}

/// The new member gets its vote only when it has caught up, so that no write has to wait for it.
pub async fn add(node: &Node, id: u64, address: &[u8]) -> Reply {
    let member = node_at(String::from_utf8_lossy(address).trim())?;
    let members = node.raft.metrics().borrow_watched().membership_config.clone();
    if let Some(known) = members.membership().get_node(&id).filter(|known| **known != member) {
        let why = format!("node {id} is a member already, at {}", known.addr);
        return Err(Failure::new(StatusCode::CONFLICT, why));
    }
    within(TIMEOUT, async {
        let added = node.raft.add_learner(id, member, false).await?.log_id;
        // A node that no longer leads has no `replication`, so the wait ends, and the next call
        // answers with the new leader.
        wait_until(node, |now| {
            let matched = now.replication.as_ref().and_then(|all| all.get(&id));
            matched.is_none_or(|matched| *matched >= Some(added))
        })
        .await?;
        node.raft.change_membership(ChangeMembers::AddVoterIds(BTreeSet::from([id])), true).await?;
        Ok(Bytes::new())
    })
    .await
}

pub async fn remove(node: &Node, id: u64) -> Reply {
    let is_voter = node.raft.voter_ids().any(|voter| voter == id);
    let ids = BTreeSet::from([id]);
    let change =
        if is_voter { ChangeMembers::RemoveVoters(ids) } else { ChangeMembers::RemoveNodes(ids) };
    within(TIMEOUT, async { Ok(node.raft.change_membership(change, false).await?) }).await?;
    Ok(Bytes::new())
}

/// Takes a snapshot of this node, and purges its log as far as that reaches.
pub async fn compact(node: &Node) -> Reply {
    let applied = node.raft.metrics().borrow_watched().last_applied;
    let Some(last) = applied else { return Ok(Bytes::new()) };
    within(TIMEOUT, async {
        // A request is ignored while an earlier snapshot is being taken.
        while node.raft.metrics().borrow_watched().snapshot < applied {
            node.raft.trigger().snapshot().await?;
            let wait = node.raft.wait(Some(Duration::from_secs(1)));
            let _ = wait.metrics(|now| now.snapshot >= applied, "a snapshot").await;
        }
        node.raft.trigger().purge_log(last.index).await?;
        wait_until(node, |now| now.purged >= applied).await.map(|()| Bytes::new())
    })
    .await
}

pub fn status(node: &Node) -> Reply {
    let now = node.raft.metrics().borrow_watched().clone();
    let members = now.membership_config.membership();
    let status = json!({
        "id": node.id,
        "leader": now.current_leader,
        "term": now.current_term,
        "members": members.nodes().map(|(id, it)| (id, &it.addr)).collect::<BTreeMap<_, _>>(),
        "voters": members.voter_ids().collect::<Vec<_>>(),
        "applied": now.last_applied.map(|it| it.index),
        "snapshot": now.snapshot.map(|it| it.index),
        "purged": now.purged.map(|it| it.index),
        "snapshot_bytes_received": node.received.load(Relaxed),
    });
    Ok(format!("{status}\n").into())
}
