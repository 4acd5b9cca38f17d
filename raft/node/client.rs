//! An HTTP connection to one node, which is made again whenever it breaks.

use std::convert::Infallible;
use std::io;

use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Bytes;
use hyper::client::conn::http1::{self, SendRequest};
use hyper::{Method, Request, Response, header};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::task::JoinSet;

/// The longest message between nodes. Its entries can be 4 MiB plus one command of 16 MiB.
pub const MAX_MESSAGE: usize = 32 << 20;

pub type Body = BoxBody<Bytes, Infallible>;

pub fn body(bytes: impl Into<Bytes>) -> Body {
    Full::new(bytes.into()).boxed()
}

pub struct Connection {
    pub address: String,
    /// The task does the I/O, and is stopped when it is dropped.
    open: Option<(SendRequest<Body>, JoinSet<hyper::Result<()>>)>,
}

impl Connection {
    pub fn to(address: impl Into<String>) -> Self {
        Self { address: address.into(), open: None }
    }

    /// If this fails with [`io::ErrorKind::NotConnected`], nothing was sent. Dropping the future
    /// closes the connection, so that no later request gets this one's answer.
    pub async fn send(
        &mut self,
        method: Method,
        path: &str,
        body: Body,
    ) -> io::Result<Response<Bytes>> {
        let request = Request::builder().method(method).uri(path);
        let request = request.header(header::HOST, &self.address).body(body);
        let request = request.map_err(io::Error::other)?;
        let mut open = self.open.take();
        if let Some((sender, _)) = &mut open
            && sender.ready().await.is_err()
        {
            open = None;
        }
        let (mut sender, task) = match open {
            Some(open) => open,
            None => self.connect().await.map_err(|error| {
                let why = format!("cannot connect to {}: {error}", self.address);
                io::Error::new(io::ErrorKind::NotConnected, why)
            })?,
        };
        let (head, body) =
            sender.send_request(request).await.map_err(io::Error::other)?.into_parts();
        let body = Limited::new(body, MAX_MESSAGE).collect().await.map_err(io::Error::other)?;
        self.open = Some((sender, task));
        Ok(Response::from_parts(head, body.to_bytes()))
    }

    async fn connect(&self) -> io::Result<(SendRequest<Body>, JoinSet<hyper::Result<()>>)> {
        let stream = TcpStream::connect(&self.address).await?;
        stream.set_nodelay(true)?;
        let (sender, driver) =
            http1::handshake(TokioIo::new(stream)).await.map_err(io::Error::other)?;
        let mut task = JoinSet::new();
        task.spawn(driver);
        Ok((sender, task))
    }
}
