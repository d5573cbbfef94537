//! S3, and any HTTP server that takes GET and PUT.

use std::{io, io::Read, time::Duration};

use anyhow::{Context, Result};
use base64::Engine;
use cuguard_core::{
    cache::{
        envelope::{MAX_BYTES, Name},
        storage::Storage,
    },
    helper::wire,
    strings::matching::contains,
};
use rusty_s3::{Bucket, Credentials, S3Action, UrlStyle};
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use url::Url;

use super::{LONGEST_REQUEST, variable};

/// Clocks differ.
const SIGNATURE_LIFE: Duration = Duration::from_secs(900);

enum Place {
    Http { base: Url, authorization: Option<String> },
    S3 { bucket: Box<Bucket>, prefix: String, credentials: Option<Credentials> },
}

pub struct Web {
    agent: ureq::Agent,
    place: Place,
}

fn decoded(text: &str) -> String {
    percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned()
}

/// Some errors repeat the URL, which holds a signature or a token.
fn without_secrets(error: ureq::Error) -> io::Error {
    use ureq::Error::{ConnectionFailed, HostNotFound, Io, Rustls, Timeout, Tls};
    match error {
        Io(error) => error,
        Timeout(_) | HostNotFound | ConnectionFailed | Tls(_) | Rustls(_) => {
            io::Error::other(error.to_string())
        }
        _ => io::Error::other("the request failed, or the answer was not HTTP"),
    }
}

impl Web {
    fn new(place: Place, is_secure: bool) -> Self {
        let roots = if is_secure { rustls_native_certs::load_native_certs().certs } else { vec![] };
        let roots = RootCerts::from(roots.iter().map(|root| Certificate::from_der(root).to_owned()));
        let config = ureq::Agent::config_builder()
            .tls_config(TlsConfig::builder().root_certs(roots).build())
            .http_status_as_error(false)
            // A redirect could lead a credential to another server.
            .max_redirects(0)
            .timeout_connect(Some(wire::STORE_DEADLINE))
            .timeout_global(Some(LONGEST_REQUEST));
        Self { agent: config.build().into(), place }
    }

    pub fn http(mut base: Url) -> Self {
        let login = format!("{}:{}", decoded(base.username()), decoded(base.password().unwrap_or_default()));
        let authorization =
            (login != ":").then(|| format!("Basic {}", base64::prelude::BASE64_STANDARD.encode(login)));
        _ = (base.set_username(""), base.set_password(None));
        let is_secure = base.scheme() == "https";
        Self::new(Place::Http { base, authorization }, is_secure)
    }

    /// No metadata service is asked for credentials.
    pub fn s3(url: &Url, endpoint: Option<&str>) -> Result<Self> {
        let in_query =
            |name: &str| url.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into_owned());
        let region = in_query("region")
            .or(variable(&["AWS_REGION", "AWS_DEFAULT_REGION"]))
            .unwrap_or("us-east-1".into());
        let (endpoint, name) = (
            in_query("endpoint").or(endpoint.map(String::from)),
            url.host_str().unwrap_or_default().to_owned(),
        );
        let style =
            if endpoint.is_some() || name.contains('.') { UrlStyle::Path } else { UrlStyle::VirtualHost };
        let endpoint = Url::parse(&endpoint.unwrap_or(format!("https://s3.{region}.amazonaws.com"))).ok();
        let bucket = endpoint
            .and_then(|endpoint| Bucket::new(endpoint, style, name, region).ok())
            .context("its endpoint must be an http:// or https:// URL")?;
        let from_variables = || {
            let (key, secret) = variable(&["AWS_ACCESS_KEY_ID"]).zip(variable(&["AWS_SECRET_ACCESS_KEY"]))?;
            Some(match variable(&["AWS_SESSION_TOKEN"]) {
                Some(token) => Credentials::new_with_token(key, secret, token),
                None => Credentials::new(key, secret),
            })
        };
        let credentials = url
            .password()
            .map(|secret| Credentials::new(decoded(url.username()), decoded(secret)))
            .or_else(from_variables);
        let prefix = decoded(url.path())
            .split('/')
            .filter(|part| !part.is_empty())
            .flat_map(|part| [part, "/"])
            .collect();
        let is_secure = bucket.base_url().scheme() == "https";
        Ok(Self::new(Place::S3 { bucket: bucket.into(), prefix, credentials }, is_secure))
    }

    /// With a body it is a PUT.
    fn request(&self, name: &Name, body: Option<&[u8]>) -> io::Result<ureq::http::Response<ureq::Body>> {
        let (url, authorization) = match &self.place {
            Place::Http { base, authorization } => {
                let mut url = base.clone();
                _ = url.path_segments_mut().map(|mut path| _ = path.pop_if_empty().push(name.as_str()));
                (url, authorization.as_ref())
            }
            Place::S3 { bucket, prefix, credentials } => {
                let (key, credentials) = (format!("{prefix}{}", name.as_str()), credentials.as_ref());
                let url = if body.is_some() {
                    bucket.put_object(credentials, &key).sign(SIGNATURE_LIFE)
                } else {
                    bucket.get_object(credentials, &key).sign(SIGNATURE_LIFE)
                };
                (url, None)
            }
        };
        let send = || {
            let request = ureq::http::Request::builder().uri(url.as_str());
            let request =
                authorization.iter().fold(request, |request, value| request.header("Authorization", *value));
            match body {
                Some(body) => self.agent.run(request.method("PUT").body(body)?),
                None => self.agent.run(request.body(())?),
            }
        };
        // A connection that was kept may be from before the server's restart.
        send()
            .or_else(|error| if matches!(error, ureq::Error::Io(_)) { send() } else { Err(error) })
            .map_err(without_secrets)
    }
}

impl Storage for Web {
    fn get(&self, name: &Name) -> io::Result<Option<Vec<u8>>> {
        let (head, mut body) = self.request(name, None)?.into_parts();
        if body.content_length().is_some_and(|length| length >= MAX_BYTES as u64) {
            return Ok(None);
        }
        let mut bytes = vec![];
        body.as_reader().take(MAX_BYTES as u64).read_to_end(&mut bytes)?;
        match head.status.as_u16() {
            200 => Ok(Some(bytes).filter(|bytes| bytes.len() < MAX_BYTES)),
            404 if contains(&bytes, "<Code>NoSuchBucket</Code>") => {
                Err(io::Error::other("there is no such bucket"))
            }
            404 => Ok(None),
            // S3 answers so for a missing object, to whoever may not list the bucket.
            403 if contains(&bytes, "<Code>AccessDenied</Code>") => Ok(None),
            status => Err(io::Error::other(format!("the server answers with status {status}"))),
        }
    }

    fn put(&self, name: &Name, sealed: &[u8]) -> io::Result<()> {
        let status = self.request(name, Some(sealed))?.status();
        if status.is_success() {
            Ok(())
        } else {
            Err(io::Error::other(format!("the server answers with status {}", status.as_u16())))
        }
    }
}
