//! Reads a list of hosts with their offsets.
//!
//! Such lists come from many scripts and spreadsheets. A YAML or JSON mapping is read as one. A
//! table is read by its header, so its columns may be in any order and among others. Without a
//! header, each line is a host and then its offset.

use std::collections::BTreeMap;

use serde_yaml::Value;

/// Where a header has several, the earlier in this list wins.
const HOST_HEADINGS: [&str; 6] = ["hostname", "host", "nodename", "node", "machine", "name"];
const OFFSET_HEADINGS: [&str; 4] = ["offsetns", "offset", "clockoffsetns", "clockoffset"];
/// A blank stands for any run of white space.
const DELIMITERS: [char; 7] = ['\t', ';', ',', '|', ':', '=', ' '];

/// A spreadsheet rounds a long number to `1.23457E+15`. This bounds the loss at a microsecond.
const MAX_IMPLIED_ZEROS: usize = 3;

/// A host and its offset, as the file spells them.
struct Entry {
    host: String,
    offset: String,
}

pub fn parse(text: &str) -> Result<BTreeMap<String, i64>, String> {
    let lines: Vec<&str> = text.split(['\n', '\r']).map(without_comment).collect();
    let header = match Header::find(&lines, false)? {
        None => Header::find(&lines, true)?,
        named => named,
    };
    let entries = match header {
        Some(header) => header.entries(&lines)?,
        None => match serde_yaml::from_str(text) {
            Ok(Value::Mapping(hosts)) => hosts.iter().map(entry_of_mapping).collect(),
            _ => lines.into_iter().filter_map(entry_of_line).collect(),
        },
    };
    let mut offsets = BTreeMap::new();
    for Entry { host, offset } in entries {
        if host.is_empty() {
            return Err(format!("gives the offset {offset:?} to no host"));
        }
        let Some(number) = whole_number(&offset) else {
            return Err(format!(
                "the offset of {host}, {offset:?}, is not a whole number of nanoseconds; \
                 write lines such as `node7: -1500`, or a table with the header `host,offset_ns`"
            ));
        };
        if offsets.insert(host.clone(), number).is_some() {
            return Err(format!("names host {host} twice"));
        }
    }
    Ok(offsets)
}

/// Data frames write a whole number as `15.0` or `1.5E+01`.
fn whole_number(text: &str) -> Option<i64> {
    let Some((mantissa, exponent)) = text.split_once(['e', 'E']) else {
        // Three zeros after a point could be thousands.
        let digits = text.strip_suffix(".0").or(text.strip_suffix(".00"));
        return digits.unwrap_or(text).parse().ok();
    };
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let zeros = exponent
        .parse::<usize>()
        .ok()?
        .checked_sub(fraction.len())?;
    if zeros > MAX_IMPLIED_ZEROS {
        return None;
    }
    format!("{whole}{fraction}{}", "0".repeat(zeros))
        .parse()
        .ok()
}

fn without_comment(line: &str) -> &str {
    line.split('#').next().unwrap_or(line)
}

struct Header {
    line: usize,
    delimiter: char,
    columns: usize,
    host: usize,
    offset: usize,
}

impl Header {
    /// The first line that has a heading for hosts and one for offsets. A title may stand above it.
    /// With `any_host_heading`, the other of two columns holds the hosts, whatever it is called.
    fn find(lines: &[&str], any_host_heading: bool) -> Result<Option<Self>, String> {
        for (line, text) in lines.iter().enumerate() {
            let Some(delimiter) = DELIMITERS.into_iter().find(|known| text.contains(*known)) else {
                continue;
            };
            let fields = fields(text, delimiter);
            let headings: Vec<String> = fields.iter().map(|field| heading(field)).collect();
            let position = |known: &[&str]| {
                known
                    .iter()
                    .find_map(|name| headings.iter().position(|heading| heading == name))
            };
            let any_offset = headings
                .iter()
                .position(|heading| heading.starts_with("offset"));
            let Some(offset) = position(&OFFSET_HEADINGS).or(any_offset) else {
                continue;
            };
            let other_of_two = (any_host_heading
                && headings.len() == 2
                && fields[1 - offset].parse::<i64>().is_err())
            .then(|| 1 - offset);
            let Some(host) = position(&HOST_HEADINGS).or(other_of_two) else {
                continue;
            };
            if fields.iter().any(|field| field.parse::<i64>().is_ok()) {
                continue;
            }
            if !is_in_nanoseconds(&headings[offset]) {
                return Err(format!(
                    "has the column {:?}; give offsets in nanoseconds, under `offset_ns`",
                    fields[offset]
                ));
            }
            if headings
                .iter()
                .filter(|heading| **heading == headings[offset])
                .count()
                > 1
            {
                return Err(format!("has the column {:?} twice", fields[offset]));
            }
            return Ok(Some(Self {
                line,
                delimiter,
                columns: fields.len(),
                host,
                offset,
            }));
        }
        Ok(None)
    }

    fn entries(&self, lines: &[&str]) -> Result<Vec<Entry>, String> {
        let mut entries = Vec::new();
        for line in &lines[self.line + 1..] {
            let fields = fields(line, self.delimiter);
            if fields.iter().all(String::is_empty) {
                continue;
            }
            // With an unquoted 1,500 the offset would otherwise be read as 1.
            if fields
                .iter()
                .skip(self.columns)
                .any(|field| !field.is_empty())
            {
                return Err(format!("the line {line:?} has more fields than the header"));
            }
            let field = |column: usize| fields.get(column).cloned().unwrap_or_default();
            entries.push(Entry {
                host: field(self.host),
                offset: field(self.offset),
            });
        }
        Ok(entries)
    }
}

/// `Offset (ns)` and `offset_ns` are one heading.
fn heading(field: &str) -> String {
    let letters = field.chars().filter(|letter| letter.is_alphanumeric());
    letters.collect::<String>().to_lowercase()
}

fn is_in_nanoseconds(heading: &str) -> bool {
    let unit = heading
        .trim_start_matches("clock")
        .trim_start_matches("offset")
        .trim_start_matches("in");
    ["", "ns", "nsec", "nanos", "nanoseconds"].contains(&unit)
}

/// Trimmed, and without their quotes.
fn fields(line: &str, delimiter: char) -> Vec<String> {
    let mut is_quoted = false;
    let is_delimiter = |letter: char| {
        is_quoted ^= letter == '"';
        !is_quoted && (letter == delimiter || delimiter == ' ' && letter.is_whitespace())
    };
    let pieces = line
        .split(is_delimiter)
        .filter(|piece| delimiter != ' ' || !piece.is_empty());
    pieces
        .map(|piece| piece.replace('"', "").trim().to_owned())
        .collect()
}

fn entry_of_mapping((host, offset): (&Value, &Value)) -> Entry {
    Entry {
        host: scalar_text(host),
        offset: scalar_text(offset),
    }
}

fn scalar_text(value: &Value) -> String {
    match value {
        Value::Number(number) => number.to_string(),
        other => other.as_str().unwrap_or("?").to_owned(),
    }
}

/// `None` for a blank line.
fn entry_of_line(line: &str) -> Option<Entry> {
    let is_separator = |letter: char| letter == '"' || DELIMITERS.contains(&letter);
    let fields: Vec<&str> = line
        .split(is_separator)
        .filter(|field| !field.is_empty())
        .collect();
    let (host, rest) = fields.split_first()?;
    Some(Entry {
        host: (*host).to_owned(),
        offset: rest.join(" "),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_is_read_by_its_header() {
        let expected = BTreeMap::from([("a".to_owned(), 0), ("b".to_owned(), -15)]);
        for text in [
            "offset_ns,host\n0,a\n-15,b\n",
            "rank,Hostname,note,Offset (ns)\r\n0,a,,0\r\n4,b,\"late, once\",-15\r\n,,,\r\n",
            "Clock offsets\n\nnode;rack;offset\na;7;0\nb;8;-15",
            "offset  host\n     0  a\n   -15  b",
            "server\toffset\na\t0\nb\t-15",
            "a: 0\nb: -15",
            "host,offset\na,0.0\nb,-1.5E+01",
        ] {
            assert_eq!(parse(text).as_ref(), Ok(&expected), "{text}");
        }
    }

    #[test]
    fn what_could_be_misread_is_refused() {
        for (text, cause) in [
            ("host,offset_ms\na,5", "nanoseconds"),
            ("host,offset\na,1,500", "more fields"),
            ("host,offset,offset\na,1,2", "twice"),
            ("host,offset,rack\na,,7", "whole number"),
            ("a,7,1500", "whole number"),
            ("host,offset\na,1.23457E+15", "whole number"),
            ("host,offset\na,1.000", "whole number"),
            ("host,offset\n,5", "no host"),
        ] {
            assert!(parse(text).unwrap_err().contains(cause), "{text}");
        }
    }
}
