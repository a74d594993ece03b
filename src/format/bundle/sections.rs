//! The bundle's container: tagged sections, each compressed and checksummed.

use std::io::{self, Read, Write};

use crc32fast::Hasher;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Fault, damaged};

const MAGIC: [u8; 8] = *b"LWBUNDLE";
const VERSION: u32 = 1;
const END: Tag = *b"END.";
const MAX_SECTION: usize = 1 << 30;
/// LZ4 cannot expand by more, so a section that claims to is damaged.
const MAX_RATIO: usize = 256;

/// A reader may skip a section whose tag starts with a lower-case letter.
pub(super) type Tag = [u8; 4];
/// The content of sections that a bundle may lack.
pub(super) type Optional<const N: usize> = [Option<Vec<u8>>; N];

pub(super) struct Section {
    packed: Vec<u8>,
    pub length: usize,
}

impl Section {
    pub fn pack(bytes: &[u8]) -> Section {
        Section { packed: lz4_flex::block::compress(bytes), length: bytes.len() }
    }

    pub fn unpack(&self, bytes: &mut Vec<u8>) -> Result<(), Fault> {
        bytes.resize(self.length, 0);
        match lz4_flex::block::decompress_into(&self.packed, bytes) {
            Ok(length) if length == self.length => Ok(()),
            _ => Err(damaged("a section does not unpack")),
        }
    }
}

pub(super) struct Writer<'a> {
    out: &'a mut dyn Write,
    checksum: Hasher,
}

impl Writer<'_> {
    pub fn new(out: &mut dyn Write) -> io::Result<Writer<'_>> {
        let mut writer = Writer { out, checksum: Hasher::new() };
        writer.bytes(&MAGIC)?;
        writer.bytes(&VERSION.to_le_bytes())?;
        Ok(writer)
    }

    pub fn section(&mut self, tag: Tag, section: &Section) -> io::Result<()> {
        if section.length > MAX_SECTION {
            return Err(io::Error::other("a table is larger than a bundle's limit of 1 GiB"));
        }
        self.bytes(&tag)?;
        self.bytes(&(section.packed.len() as u32).to_le_bytes())?;
        self.bytes(&(section.length as u32).to_le_bytes())?;
        self.bytes(&section.packed)?;
        self.out.write_all(&self.checksum.clone().finalize().to_le_bytes())
    }

    pub fn value(&mut self, tag: Tag, value: &impl Serialize) -> io::Result<()> {
        let bytes = postcard::to_allocvec(value).map_err(|error| io::Error::other(error.to_string()))?;
        self.section(tag, &Section::pack(&bytes))
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.value(END, &())
    }

    fn bytes(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.checksum.update(bytes);
        self.out.write_all(bytes)
    }
}

pub(super) struct Reader<'a> {
    input: &'a mut dyn Read,
    checksum: Hasher,
}

impl Reader<'_> {
    pub fn new(input: &mut dyn Read) -> Result<Reader<'_>, Fault> {
        let mut reader = Reader { input, checksum: Hasher::new() };
        if reader.bytes()? != MAGIC {
            return Err(Fault::Foreign);
        }
        match u32::from_le_bytes(reader.bytes()?) {
            0..=VERSION => Ok(reader),
            version => {
                Err(Fault::Newer(format!("it has version {version}, and this one reads up to {VERSION}")))
            }
        }
    }

    pub fn section(&mut self, wanted: Tag) -> Result<Section, Fault> {
        Ok(self.any_of(&[wanted])?.1)
    }

    fn any_of(&mut self, wanted: &[Tag]) -> Result<(Tag, Section), Fault> {
        loop {
            let tag: Tag = self.bytes()?;
            let (stored, length) = (u32::from_le_bytes(self.bytes()?), u32::from_le_bytes(self.bytes()?));
            // The buffer grows with what is there, not with what a damaged length claims.
            let mut packed = Vec::with_capacity((stored as usize).min(8 << 20));
            (&mut self.input).take(stored.into()).read_to_end(&mut packed)?;
            self.checksum.update(&packed);
            let mut stated = [0; 4];
            self.input.read_exact(&mut stated)?;
            if u32::from_le_bytes(stated) != self.checksum.clone().finalize() {
                return Err(damaged("its checksum does not match"));
            }
            if length as usize > MAX_SECTION.min(packed.len() * MAX_RATIO) {
                return Err(damaged("a section is too long"));
            }
            if wanted.contains(&tag) {
                return Ok((tag, Section { packed, length: length as usize }));
            }
            if !tag[0].is_ascii_lowercase() {
                return Err(Fault::Newer(format!("it needs a section `{}`", tag.escape_ascii())));
            }
        }
    }

    pub fn value<T: DeserializeOwned>(&mut self, tag: Tag) -> Result<T, Fault> {
        let mut bytes = Vec::new();
        self.section(tag)?.unpack(&mut bytes)?;
        postcard::from_bytes(&bytes)
            .map_err(|_| damaged(format!("section {} is malformed", tag.escape_ascii())))
    }

    /// The content of those `optional` sections that come before the end, and the checksum of the whole.
    pub fn finish<const N: usize>(mut self, optional: [Tag; N]) -> Result<(Optional<N>, u32), Fault> {
        let (wanted, mut found) = ([&optional[..], &[END]].concat(), [const { None }; N]);
        loop {
            let (tag, section) = self.any_of(&wanted)?;
            let Some(place) = optional.iter().position(|&own| own == tag) else { break };
            section.unpack(found[place].insert(Vec::new()))?;
        }
        match self.input.read(&mut [0])? {
            0 => Ok((found, self.checksum.finalize())),
            _ => Err(damaged("it goes on after its end")),
        }
    }

    fn bytes<const N: usize>(&mut self) -> Result<[u8; N], Fault> {
        let mut bytes = [0; N];
        self.input.read_exact(&mut bytes)?;
        self.checksum.update(&bytes);
        Ok(bytes)
    }
}
