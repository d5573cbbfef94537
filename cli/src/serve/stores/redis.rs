//! Redis and Valkey.

use std::{io, sync::Mutex};

use ::redis::{Client, Cmd, Connection, FromRedisValue, RedisError};
use anyhow::{Context, Result};
use cuguard_core::{
    cache::{
        envelope::{MAX_BYTES, Name},
        storage::Storage,
    },
    helper::wire,
};

use super::{LONGEST_REQUEST, variable};
use crate::serve::lock;

const MAX_IDLE_CONNECTIONS: usize = 8;

pub struct Redis {
    client: Client,
    idle: Mutex<Vec<Connection>>,
}

/// A server's own words can repeat the command, and so the password.
fn without_secrets(error: RedisError) -> io::Error {
    io::Error::other(match error.code() {
        _ if error.is_io_error() => error.to_string(),
        Some(code) => format!("the server answers {code}"),
        None => error.category().into(),
    })
}

impl Redis {
    pub fn open(mut url: url::Url) -> Result<Self> {
        if let Some(password) = variable(&["REDISCLI_AUTH", "VALKEYCLI_AUTH", "REDIS_PASSWORD"])
            .filter(|_| url.password().is_none())
        {
            _ = url.set_password(Some(
                &percent_encoding::utf8_percent_encode(&password, percent_encoding::NON_ALPHANUMERIC)
                    .to_string(),
            ));
        }
        let client =
            Client::open(url.as_str()).ok().context("its URL must look like redis://HOST:PORT/DATABASE")?;
        Ok(Self { client, idle: Mutex::default() })
    }

    fn connect(&self) -> Result<Connection, RedisError> {
        let connection = self.client.get_connection_with_timeout(wire::STORE_DEADLINE)?;
        connection.set_read_timeout(Some(LONGEST_REQUEST))?;
        connection.set_write_timeout(Some(LONGEST_REQUEST))?;
        Ok(connection)
    }

    fn run<T: FromRedisValue>(&self, command: &Cmd) -> Result<T, RedisError> {
        let run_on = |mut connection: Connection| {
            let answer = command.query(&mut connection)?;
            let mut idle = lock(&self.idle);
            idle.truncate(MAX_IDLE_CONNECTIONS - 1);
            idle.push(connection);
            Ok(answer)
        };
        let kept = lock(&self.idle).pop();
        // A connection that was kept may be from before the server's restart.
        match kept.map(run_on) {
            Some(Ok(answer)) => Ok(answer),
            _ => run_on(self.connect()?),
        }
    }
}

fn key(name: &Name) -> String {
    format!("cuguard:{}", name.as_str())
}

impl Storage for Redis {
    /// A value that is too large is not even fetched.
    fn get(&self, name: &Name) -> io::Result<Option<Vec<u8>>> {
        let fetch = || match self.run::<usize>(::redis::cmd("STRLEN").arg(key(name)))? {
            1..MAX_BYTES => self.run(::redis::cmd("GET").arg(key(name))),
            _ => Ok(None),
        };
        fetch().or_else(|error| {
            if error.code() == Some("WRONGTYPE") { Ok(None) } else { Err(without_secrets(error)) }
        })
    }

    fn put(&self, name: &Name, sealed: &[u8]) -> io::Result<()> {
        self.run(::redis::cmd("SET").arg(key(name)).arg(sealed)).map_err(without_secrets)
    }
}
