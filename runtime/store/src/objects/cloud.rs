//! The clients of S3 and Azure, set up from a URL and the providers' usual variables.

use std::sync::{Arc, OnceLock};

use object_store::{
    ClientConfigKey, ObjectStore, RetryConfig,
    aws::{AmazonS3Builder, AmazonS3ConfigKey},
    azure::{AzureConfigKey, MicrosoftAzureBuilder},
    multipart::MultipartStore,
    path::Path,
};

use super::{ObjectError, Result};
use crate::OpenError;

/// A download lasts as long as its reader takes, so only silence ends a request.
const TIMEOUTS: [(ClientConfigKey, &str); 2] =
    [(ClientConfigKey::Timeout, "30d"), (ClientConfigKey::ReadTimeout, "60s")];
const RETRIES: usize = 5;

pub(super) trait Client: ObjectStore + MultipartStore {}

impl<T: ObjectStore + MultipartStore> Client for T {}

#[derive(Clone, Copy)]
enum Provider {
    S3,
    Azure,
}

pub(super) struct Cloud {
    provider: Provider,
    bucket: String,
    pub prefix: Path,
    /// Made on first use, since reading the system's certificates takes longer than all of start-up.
    client: OnceLock<object_store::Result<Arc<dyn Client>>>,
}

impl Cloud {
    pub fn new(url: &str) -> std::result::Result<Self, OpenError> {
        // The URL is not repeated, since a wrong one may hold a key.
        let failed = |cause: &str| OpenError::failed("the blob store", cause);
        let malformed =
            || failed("give --blobs a folder, s3://BUCKET/PREFIX or az://CONTAINER/PREFIX, with no keys or query");
        let (provider, variables, rest) = match url.split_once("://") {
            Some(("s3", rest)) => (Provider::S3, "AWS_", rest),
            Some(("az", rest)) => (Provider::Azure, "AZURE_", rest),
            _ => return Err(malformed()),
        };
        let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
        if bucket.is_empty() || bucket.contains(['@', ':']) || rest.contains('?') {
            return Err(malformed());
        }
        let prefix = Path::parse(prefix).map_err(|_| malformed())?;
        let cloud = Self { provider, bucket: bucket.into(), prefix, client: OnceLock::new() };
        // A client with no certificates is cheap, and finds the same faults in the settings.
        let trial = cloud.build(&[(ClientConfigKey::NoSystemCertificates, "true")]);
        trial.map_err(|error| failed(&format!("{error}; check the {variables}* variables")))?;
        Ok(cloud)
    }

    pub fn client(&self) -> Result<&Arc<dyn Client>> {
        self.client.get_or_init(|| self.build(&TIMEOUTS)).as_ref().map_err(|error| ObjectError(error.to_string()))
    }

    fn build(&self, options: &[(ClientConfigKey, &str)]) -> object_store::Result<Arc<dyn Client>> {
        let retry = RetryConfig { max_retries: RETRIES, ..RetryConfig::default() };
        Ok(match self.provider {
            Provider::S3 => {
                let builder = AmazonS3Builder::from_env().with_bucket_name(&self.bucket).with_retry(retry);
                let set = |builder: AmazonS3Builder, &(key, value)| {
                    builder.with_config(AmazonS3ConfigKey::Client(key), value)
                };
                Arc::new(options.iter().fold(builder, set).build()?)
            }
            Provider::Azure => {
                let builder = MicrosoftAzureBuilder::from_env().with_container_name(&self.bucket).with_retry(retry);
                let set = |builder: MicrosoftAzureBuilder, &(key, value)| {
                    builder.with_config(AzureConfigKey::Client(key), value)
                };
                Arc::new(options.iter().fold(builder, set).build()?)
            }
        })
    }
}
