//! The `redis` crate through hrw-proxy.
//!
//! Usage: `cargo run HOST PORT KEY`, then type names to look up.

use std::error::Error;
use std::io;

use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, AsyncTypedCommands, RedisConnectionInfo, RedisResult};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

/// A connection to the backend for `key`. The crate's `ConnectionManager` opens its own sockets and
/// cannot send the header, so call this again when a connection breaks.
async fn connect(proxy: (&str, u16), key: &[u8]) -> RedisResult<MultiplexedConnection> {
    let length = u16::try_from(key.len()).map_err(io::Error::other)?;
    let mut stream = TcpStream::connect(proxy).await?;
    stream.set_nodelay(true)?;
    stream
        .write_all(&[&length.to_be_bytes(), key].concat())
        .await?;
    let (settings, config) = (RedisConnectionInfo::default(), AsyncConnectionConfig::new());
    let (connection, driver) =
        MultiplexedConnection::new_with_config(&settings, stream, config).await?;
    tokio::spawn(driver);
    Ok(connection)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().collect();
    let [_, host, port, key] = &arguments[..] else {
        return Err("give HOST PORT KEY".into());
    };
    let (proxy, key) = ((host.as_str(), port.parse()?), key.as_bytes());

    let mut cache = connect(proxy, key).await?;
    let mut lines = BufReader::new(tokio::io::stdin()).lines();
    while let Some(name) = lines.next_line().await? {
        let value = match cache.get(&name).await {
            Err(error) if error.is_unrecoverable_error() => {
                cache = connect(proxy, key).await?;
                cache.get(&name).await?
            }
            result => result?,
        };
        println!("{value:?}");
    }
    Ok(())
}
