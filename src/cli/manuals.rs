//! `manuals`, for packagers.

use std::fs;
use std::path::PathBuf;

use clap_complete::Shell;

use super::status::Status;
use crate::error::{ErrorContext, Result};

/// Write man pages and shell completions, laid out as under share/
#[derive(clap::Args)]
#[command(after_help = "Example:\n  rankfold manuals ~/.local/share")]
pub struct Manuals {
    /// The folder to write in
    folder: PathBuf,
}

impl Manuals {
    pub fn run(self, program: clap::Command) -> Result<Status> {
        let made = |inner: &str| {
            let folder = self.folder.join(inner);
            fs::create_dir_all(&folder)
                .writing(&folder)
                .map(|()| folder)
        };
        clap_mangen::generate_to(program.clone(), made("man/man1")?).writing(&self.folder)?;
        let completions = [
            (Shell::Bash, "bash-completion/completions", "rankfold"),
            (Shell::Zsh, "zsh/site-functions", "_rankfold"),
            (Shell::Fish, "fish/vendor_completions.d", "rankfold.fish"),
        ];
        for (shell, folder, name) in completions {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut program.clone(), "rankfold", &mut script);
            fs::write(made(folder)?.join(name), script).writing(&self.folder)?;
        }
        Ok(Status::Done)
    }
}
