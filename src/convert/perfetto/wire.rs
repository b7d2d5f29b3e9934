//! Little-endian varints, and protocol buffers made of them.

#[inline(always)]
pub fn put_varint(out: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

#[inline(always)]
pub fn take_varint(bytes: &mut &[u8]) -> u64 {
    let (mut number, mut shift) = (0, 0);
    while let Some(byte) = bytes.split_off_first() {
        number |= u64::from(byte & 0x7f) << shift;
        shift += 7;
        if byte & 0x80 == 0 {
            break;
        }
    }
    number
}

#[derive(Default)]
pub struct Message(pub Vec<u8>);

impl Message {
    #[inline(always)]
    pub fn number(&mut self, field: u64, number: u64) -> &mut Self {
        put_varint(&mut self.0, field << 3);
        put_varint(&mut self.0, number);
        self
    }

    pub fn fixed(&mut self, field: u64, bits: u64) -> &mut Self {
        put_varint(&mut self.0, field << 3 | 1);
        self.0.extend_from_slice(&bits.to_le_bytes());
        self
    }

    pub fn bytes(&mut self, field: u64, bytes: impl AsRef<[u8]>) -> &mut Self {
        put_varint(&mut self.0, field << 3 | 2);
        put_varint(&mut self.0, bytes.as_ref().len() as u64);
        self.0.extend_from_slice(bytes.as_ref());
        self
    }

    /// Most messages are short, so one byte is left for the length, and a longer one makes room.
    #[inline(always)]
    pub fn nested(&mut self, field: u64, fill: impl FnOnce(&mut Self) -> &mut Self) -> &mut Self {
        put_varint(&mut self.0, field << 3 | 2);
        let at = self.0.len();
        self.0.push(0);
        match fill(self).0.len() - at - 1 {
            length @ ..0x80 => self.0[at] = length as u8,
            length => {
                let mut prefix = Vec::new();
                put_varint(&mut prefix, length as u64);
                self.0.splice(at..=at, prefix);
            }
        }
        self
    }
}
