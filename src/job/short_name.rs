//! A kernel's name without its return type, namespaces, template arguments and parameters.
//!
//! rocprofv3 stores such a name for each kernel. Other writers do not, so it is worked out from the
//! full name, which may also be mangled or cut off at some length.

const ANONYMOUS: &str = "(anonymous namespace)";

pub fn short_name(full: &str) -> String {
    let name = full.strip_suffix(".kd").unwrap_or(full);
    if let Some(short) = of_mangled(name) {
        return short.to_owned();
    }
    if !name.contains(['(', '<', '[']) && !name.contains("::") && !name.starts_with("void ") {
        return name.to_owned();
    }
    let outer = outside_brackets(&name.replace(ANONYMOUS, ""));
    let last_word = outer
        .split([' ', ':', '*', '&'])
        .rfind(|word| !word.is_empty());
    last_word.unwrap_or(full).to_owned()
}

/// What comes before the parameters, and lies within no brackets.
fn outside_brackets(name: &str) -> String {
    let mut outer = String::new();
    let mut templates = 0usize;
    let mut others = 0usize;
    for letter in name.chars() {
        match letter {
            '(' | '[' if templates + others == 0 => break,
            '(' | '[' | '{' => others += 1,
            ')' | ']' | '}' => others = others.saturating_sub(1),
            // Within parentheses these may be comparisons.
            '<' if others == 0 => templates += 1,
            '>' if others == 0 => templates = templates.saturating_sub(1),
            _ if templates + others == 0 => outer.push(letter),
            _ => {}
        }
    }
    outer
}

/// In the Itanium scheme each identifier follows its length, and `N` opens a qualified name.
fn of_mangled(name: &str) -> Option<&str> {
    let mut rest = name.strip_prefix("_Z")?;
    let is_qualified = rest.starts_with('N');
    let mut last = None;
    loop {
        // `L` marks internal linkage.
        rest = rest.trim_start_matches(['N', 'L']);
        let digits = rest.find(|letter: char| !letter.is_ascii_digit())?;
        let Ok(length) = rest[..digits].parse() else {
            return last;
        };
        let (identifier, after) = rest[digits..].split_at_checked(length)?;
        if !is_qualified {
            return Some(identifier);
        }
        last = Some(identifier);
        rest = after;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_function_is_left() {
        for (full, short) in [
            (
                "void scale<Tile<float, 2>>(float*, int) [clone .kd]",
                "scale",
            ),
            (
                "void a::(anonymous namespace)::fill<int, b::{lambda(int)#1}>(int)",
                "fill",
            ),
            ("void pick<((2)>(1)), true>(int)", "pick"),
            ("void outer<int>::inner<char>(char)", "inner"),
            ("void cut::off<std::pair<in", "off"),
            ("void plain", "plain"),
            ("__amd_rocclr_copyBuffer.kd", "__amd_rocclr_copyBuffer"),
            ("triton_poi_fused_mul_2", "triton_poi_fused_mul_2"),
            ("my own label", "my own label"),
            ("_Z5scaleIfEvPT_.kd", "scale"),
            ("_ZN2at6nativeL4fillIiEEvT_", "fill"),
            ("<unknown>", "<unknown>"),
        ] {
            assert_eq!(short_name(full), short, "{full}");
        }
    }
}
