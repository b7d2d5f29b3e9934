//! Standard output, without the panic of `print!` when the reader has gone.
//!
//! Prose is always escaped. A document keeps its bytes for the program that reads it, and is
//! escaped only where that reader is a terminal.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

use crate::error::{ErrorContext, Result};
use crate::text::printable_lines;

/// What errors call it.
pub const NAME: &str = "standard output";

/// Lines for people.
pub fn print(text: impl Display) -> Result<()> {
    writeln!(io::stdout(), "{}", printable_lines(&text.to_string())).writing(NAME)
}

/// JSON, HTML and the like.
pub fn print_document(text: impl Display) -> Result<()> {
    writeln!(for_documents(), "{text}").writing(NAME)
}

/// Each write must hold whole characters.
pub fn for_documents() -> Box<dyn Write + Send> {
    if io::stdout().is_terminal() {
        Box::new(Terminal)
    } else {
        Box::new(io::stdout())
    }
}

struct Terminal;

impl Write for Terminal {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let text = String::from_utf8_lossy(bytes);
        io::stdout().write_all(printable_lines(&text).as_bytes())?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush()
    }
}
