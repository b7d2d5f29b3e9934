//! The shared secret that every port requires, and the version that goes with it.
//!
//! Both travel as the user agent, which is the one header that all of Ballista's clients let us
//! set: `rankfold/VERSION key/DIGEST`.

use std::path::Path;

use sha2::{Digest, Sha256};
use tonic::transport::Endpoint;
use tonic::{Request, Status};

use crate::error::{Error, ErrorContext, Result};

const VARIABLE: &str = "RANKFOLD_CLUSTER_TOKEN";
const VERSION: &str = env!("CARGO_PKG_VERSION");

/// A digest of the secret, so that any text makes a valid header.
#[derive(Clone)]
pub struct Token(String);

impl Token {
    pub fn find(file: Option<&Path>) -> Result<Self> {
        let secret = match file {
            Some(file) => std::fs::read(file).reading(file)?,
            None => std::env::var_os(VARIABLE)
                .unwrap_or_default()
                .into_encoded_bytes(),
        };
        let secret = secret.trim_ascii();
        if secret.is_empty() {
            return Err(Error::refused(format!(
                "a cluster needs a shared secret: set {VARIABLE}, or give a --token-file that \
                 holds one"
            )));
        }
        let digest = Sha256::new_with_prefix("rankfold cluster ").chain_update(secret);
        Ok(Self(hex::encode(digest.finalize())))
    }

    pub(super) fn sign(&self, endpoint: Endpoint) -> Result<Endpoint, tonic::transport::Error> {
        endpoint.user_agent(format!("rankfold/{VERSION} key/{}", self.0))
    }

    pub(super) fn admit(&self, request: Request<()>) -> Result<Request<()>, Status> {
        let agent = request
            .metadata()
            .get("user-agent")
            .and_then(|agent| agent.to_str().ok())
            .unwrap_or("");
        let part = |name: &str| {
            agent
                .split(' ')
                .find_map(|part| part.strip_prefix(name))
                .unwrap_or("")
        };
        // Digests are compared, so the time taken says nothing of the key.
        if Sha256::digest(part("key/")) != Sha256::digest(&self.0) {
            return Err(Status::unauthenticated(format!(
                "the token is wrong or missing; see {VARIABLE}"
            )));
        }
        match part("rankfold/") {
            VERSION => Ok(request),
            other => Err(Status::failed_precondition(format!(
                "it runs rankfold {VERSION}, and this is {other}; a cluster needs one version"
            ))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_key_and_the_version_must_both_match() {
        let verdict = |agent: &str| {
            let mut request = Request::new(());
            request
                .metadata_mut()
                .insert("user-agent", agent.parse().unwrap());
            Token("abc".into())
                .admit(request)
                .map(drop)
                .map_err(|status| status.code())
        };
        assert_eq!(
            verdict(&format!("rankfold/{VERSION} key/abc tonic/1")),
            Ok(())
        );
        assert_eq!(
            verdict(&format!("rankfold/{VERSION} key/abd")),
            Err(tonic::Code::Unauthenticated)
        );
        assert_eq!(verdict("tonic/1"), Err(tonic::Code::Unauthenticated));
        assert_eq!(
            verdict("rankfold/0.0.0 key/abc"),
            Err(tonic::Code::FailedPrecondition)
        );
    }
}
