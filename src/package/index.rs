//! `index.yaml`: AMD's list of databases, with our manifest beside it.

use serde::Serialize;
use serde_yaml::Value;

use super::manifest::{self, Manifest};
use crate::error::{Error, ErrorContext, Result};
use crate::store::Location;
use crate::text;

pub const FILE_NAME: &str = "index.yaml";
/// A Parquet package takes about 1 KiB for each process.
const MAX_BYTES: u64 = 256 << 20;

pub struct Index {
    /// What the entries of `files` are relative to.
    pub folder: Location,
    /// Paths or wildcards.
    pub files: Vec<String>,
    pub manifest: Option<Manifest>,
}

impl Index {
    pub fn read(path: &Location) -> Result<Self> {
        let size = path.size()?;
        if size > MAX_BYTES {
            return Err(Error::input(
                path,
                format!(
                    "is over the limit of {} for an index",
                    text::bytes(MAX_BYTES)
                ),
            ));
        }
        let parsed = serde_yaml::from_str::<Value>(&path.read_text()?);
        let mut document =
            parsed.map_err(|cause| Error::input(path, format!("is not valid YAML: {cause}")))?;
        document.apply_merge().reading(path)?;
        let manifest = match document.get_mut("rankfold").map(std::mem::take) {
            None => None,
            Some(ours) => {
                let version = &ours["format_version"];
                manifest::check_version(
                    path.as_ref(),
                    version.as_u64().or_else(|| version.as_str()?.parse().ok()),
                )?;
                Some(serde_yaml::from_value(ours).map_err(|cause| {
                    Error::input(path, format!("has a damaged manifest: {cause}"))
                })?)
            }
        };
        let mut folder = path.parent();
        let mut listed = &document["rocprofiler-sdk"]["rocpd"]["files"];
        if let Some(draft) = document.get("rocpd_relative_path_to_database_files") {
            listed = draft;
            // The draft form names its folder in full, which goes stale when the package moves.
            let named = document["rocpd_current_directory"]
                .as_str()
                .and_then(|named| Some(folder.local()?.join(named)));
            folder = named
                .filter(|named| named.is_dir())
                .map_or(folder, Location::Local);
        }
        let entry = |value: &Value| match value {
            Value::String(text) => Ok(text.clone()),
            Value::Number(number) => Ok(number.to_string()),
            _ => Err(Error::input(
                path,
                "lists something that is not a path; put quotes around a name with [, { or :",
            )),
        };
        let files = match listed {
            Value::Null if manifest.is_some() => Vec::new(),
            Value::Null => {
                return Err(Error::input(
                    path,
                    "is not a rocpd index: it has no rocprofiler-sdk.rocpd.files",
                ));
            }
            Value::Sequence(entries) => entries.iter().map(entry).collect::<Result<_>>()?,
            one => vec![entry(one)?],
        };
        Ok(Self {
            folder,
            files,
            manifest,
        })
    }
}

/// The text of an index. AMD's key comes first, since a person looks for the files there.
pub fn render(manifest: &Manifest) -> Result<String> {
    #[derive(Serialize)]
    struct Ours<'a> {
        rankfold: &'a Manifest,
    }
    let mut text = String::from("rocprofiler-sdk:\n  rocpd:\n    files:");
    for database in &manifest.databases {
        text += &format!("\n    - {}", scalar(&database.path)?);
    }
    text += if manifest.databases.is_empty() {
        " []\n"
    } else {
        "\n"
    };
    text += "    path: .\n    rocpd_package_version: '1.0'\n";
    Ok(text + &serde_yaml::to_string(&Ours { rankfold: manifest }).or_bug()?)
}

/// Plain where YAML 1.1 and 1.2 both read it as text; otherwise in JSON's quotes, which are YAML's
/// too.
fn scalar(path: &str) -> Result<String> {
    let is_plain = path.ends_with(".db")
        && path
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"_-./".contains(&byte));
    if is_plain {
        Ok(path.to_owned())
    } else {
        serde_json::to_string(path).or_bug()
    }
}
