//! The address of the remote cache, which may hold a password.

const SCHEMES: [&str; 5] = ["redis", "rediss", "s3", "http", "https"];

/// It has no `Debug` or `Display`, so that it is never printed by accident.
#[derive(Clone)]
pub struct RemoteUrl {
    pub with_secrets: String,
    /// Which server an `s3://` URL means.
    pub endpoint: Option<String>,
}

impl RemoteUrl {
    pub fn new(text: &str, endpoint: Option<String>) -> Result<Self, String> {
        let scheme = text.split_once("://").map(|(scheme, _)| scheme.to_ascii_lowercase());
        match scheme.filter(|scheme| SCHEMES.contains(&scheme.as_str())) {
            Some(scheme) => Ok(Self {
                with_secrets: format!("{scheme}{}", &text[scheme.len()..]),
                endpoint: endpoint.filter(|_| scheme == "s3"),
            }),
            None => Err(format!("it must start with one of {}://", SCHEMES.join("://, "))),
        }
    }

    /// Without user, password and query. A password that was not escaped may hold any character.
    pub fn shown(&self) -> String {
        let (scheme, rest) = self.with_secrets.split_once("://").unwrap_or_default();
        let (before, place) = rest.rsplit_once('@').unwrap_or(("", rest));
        let place =
            if before.contains('?') { "…" } else { place.split(['?', '#']).next().unwrap_or_default() };
        format!("{scheme}://{place}")
    }
}

#[test]
fn no_secret_is_shown() {
    let shown = |text| RemoteUrl::new(text, None).map(|url| url.shown()).ok();
    assert_eq!(shown("Redis://me:se/cr@et@host:1/2").as_deref(), Some("redis://host:1/2"));
    assert_eq!(shown("https://host/cache?token=secret").as_deref(), Some("https://host/cache"));
    assert_eq!(shown("https://host/cache?token=se@cret").as_deref(), Some("https://…"));
    assert_eq!(shown("host:6379"), None);
}
