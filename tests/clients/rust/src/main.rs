//! The `redis` crate with its default settings, before the proxy at `PROXY_ADDRESS`.

use std::collections::HashSet;

use redis::{AsyncCommands, Client, Commands, RedisResult, Script};

fn items(prefix: &str) -> (Vec<String>, Vec<u32>) {
    (0..40).map(|n| (format!("{prefix}:{n}"), n)).unzip()
}

fn commands_with_many_keys(client: &Client) -> RedisResult<()> {
    let (mut cache, (keys, values)) = (client.get_connection()?, items("many"));
    let () = cache.mset(&keys.iter().zip(&values).collect::<Vec<_>>())?;
    assert_eq!(cache.mget::<_, Vec<u32>>(&keys)?, values);
    let scanned: RedisResult<HashSet<String>> = cache.scan_match("many:*")?.collect();
    assert_eq!(scanned?, keys.iter().cloned().collect());
    assert_eq!(cache.del::<_, usize>(&keys)?, keys.len());
    Ok(())
}

fn a_script(client: &Client) -> RedisResult<()> {
    let (mut cache, script) = (client.get_connection()?, Script::new("return KEYS[1]"));
    for key in items("script").0 {
        assert_eq!(script.key(&key).invoke::<String>(&mut cache)?, key);
    }
    Ok(())
}

fn a_transaction_that_must_try_again(client: &Client) -> RedisResult<()> {
    let (mut ours, mut theirs) = (client.get_connection()?, client.get_connection()?);
    let mut interference = Some(10);
    let (total,): (u32,) = redis::transaction(&mut ours, &["watched"], |ours, pipeline| {
        let seen: Option<u32> = ours.get("watched")?;
        if let Some(value) = interference.take() {
            let () = theirs.set("watched", value)?;
        }
        pipeline.set("watched", seen.unwrap_or(0) + 1).ignore();
        pipeline.get("watched").query(ours)
    })?;
    assert_eq!(total, 11);
    Ok(())
}

fn many_clients(client: &Client) -> RedisResult<()> {
    let mut open = Vec::new();
    for count in 1..=100 {
        let mut cache = client.get_connection()?;
        assert_eq!(cache.incr::<_, _, u32>("clients", 1)?, count);
        open.push(cache);
    }
    Ok(())
}

async fn a_multiplexed_pipeline(client: &Client) -> RedisResult<()> {
    let mut cache = client.get_multiplexed_async_connection().await?;
    let (mut pipeline, (keys, values)) = (redis::pipe(), items("piped"));
    for (key, value) in keys.iter().zip(&values) {
        pipeline.set(key, value).ignore().get(key);
    }
    assert_eq!(pipeline.query_async::<Vec<u32>>(&mut cache).await?, values);
    assert_eq!(cache.exists::<_, usize>(&keys).await?, keys.len());
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> RedisResult<()> {
    let address = std::env::var("PROXY_ADDRESS").expect("PROXY_ADDRESS");
    let client = Client::open(format!("redis://{address}"))?;
    commands_with_many_keys(&client)?;
    a_script(&client)?;
    a_transaction_that_must_try_again(&client)?;
    many_clients(&client)?;
    a_multiplexed_pipeline(&client).await
}
