//! Reads one element of `traceEvents` into its fields, as they are written.

use memchr::memmem;

use super::json::{Cursor, Fault, Raw, Scanned};

/// What follows an event's name, as Kineto writes it.
const AFTER_NAME: &[u8] = b"\", \"pid\":";
/// A name with bare quotes is sought no further.
const LONGEST_BROKEN_NAME: usize = 64 << 10;

#[derive(Default)]
pub struct Fields<'a> {
    pub phase: Raw<'a>,
    pub category: Raw<'a>,
    pub name: Raw<'a>,
    pub pid: Raw<'a>,
    pub tid: Raw<'a>,
    pub ts: Raw<'a>,
    pub dur: Raw<'a>,
    pub args: Vec<(&'a [u8], Raw<'a>)>,
}

impl<'a> Fields<'a> {
    /// Replaces all fields. Some versions left quotes in a name bare, so an event that is invalid
    /// is read again, with its name running up to the next field.
    #[inline]
    pub fn read(&mut self, cursor: &mut Cursor<'a>) -> Scanned<()> {
        *cursor = match self.read_with(*cursor, Cursor::value) {
            Err(Fault::Invalid) => self.read_with(*cursor, broken_name),
            result => result,
        }?;
        Ok(())
    }

    /// Returns the cursor after the event.
    #[inline]
    fn read_with(
        &mut self,
        mut cursor: Cursor<'a>,
        name: impl Fn(&mut Cursor<'a>) -> Scanned<Raw<'a>>,
    ) -> Scanned<Cursor<'a>> {
        let mut args = std::mem::take(&mut self.args);
        args.clear();
        *self = Self {
            args,
            ..Self::default()
        };
        cursor.expect(b'{')?;
        let mut is_first = true;
        while let Some(key) = cursor.key(is_first)? {
            is_first = false;
            match key {
                b"ph" => self.phase = cursor.value()?,
                b"cat" => self.category = cursor.value()?,
                b"name" => self.name = name(&mut cursor)?,
                b"pid" => self.pid = cursor.value()?,
                b"tid" => self.tid = cursor.value()?,
                b"ts" => self.ts = cursor.value()?,
                b"dur" => self.dur = cursor.value()?,
                b"args" if cursor.take(b'{')? => self.read_args(&mut cursor)?,
                _ => drop(cursor.value()?),
            }
        }
        Ok(cursor)
    }

    #[inline(always)]
    fn read_args(&mut self, cursor: &mut Cursor<'a>) -> Scanned<()> {
        let mut is_first = true;
        while let Some(key) = cursor.key(is_first)? {
            is_first = false;
            let value = cursor.value()?;
            if !value.is_missing() {
                self.args.push((key, value));
            }
        }
        Ok(())
    }

    pub fn arg(&self, name: &str) -> Raw<'a> {
        let found = self.args.iter().find(|(key, _)| *key == name.as_bytes());
        found.map(|(_, value)| *value).unwrap_or_default()
    }
}

fn broken_name<'a>(cursor: &mut Cursor<'a>) -> Scanned<Raw<'a>> {
    if cursor.peek()? != b'"' {
        return Err(Fault::Invalid);
    }
    let rest = &cursor.text[cursor.at..];
    let near = &rest[..rest.len().min(LONGEST_BROKEN_NAME)];
    // A name never holds the start of another event.
    let next_event = memmem::find(near, b"\"ph\":");
    match memmem::find(&near[..next_event.unwrap_or(near.len())], AFTER_NAME) {
        Some(quote @ 1..) => {
            cursor.at += quote + 1;
            Ok(Raw(&rest[..=quote]))
        }
        None if next_event.is_none() && rest.len() < LONGEST_BROKEN_NAME => Err(Fault::Cut),
        _ => Err(Fault::Invalid),
    }
}
