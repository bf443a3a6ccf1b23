//! From a path to its tables, through folders, archives and compression. Content decides, not the name.

use std::fs::File;
use std::io::{BufRead, Cursor, Read, Seek};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use zip::ZipArchive;

use crate::error::unreadable;
use crate::forms::delimited::Delimited;
use crate::forms::json::{Json, is_json};
use crate::forms::parquet::Parquet;
use crate::forms::text::Text;
use crate::forms::{Outcome, Rows, sheets};
use crate::table::Table;
use crate::{Error, ReadOptions, Result};

const GZIP: &[u8] = &[0x1f, 0x8b];
const ZSTD: &[u8] = &[0x28, 0xb5, 0x2f, 0xfd];
const ZIP: &[u8] = b"PK\x03\x04";
const PARQUET: &[u8] = b"PAR1";
const REFUSED: [(&[u8], &str); 3] = [
    (&[0xd0, 0xcf, 0x11, 0xe0], "it is an old or encrypted Excel file; save it as xlsx or CSV"),
    (b"BZh9", "it is compressed with bzip2; unpack it first"),
    (b"\xfd7zX", "it is compressed with xz; unpack it first"),
];
const MAX_DEPTH: usize = 8;
/// For what must be seekable and is not a file of its own.
const MAX_BUFFERED_GIB: u64 = 2;
/// Published folders that hold several copies or kinds of events. Where the first two files are, only these are read.
const LAYOUTS: [&[&str]; 4] = [
    &["u.data", "u.item"],
    &["ratings.dat", "movies.dat"],
    &["ratings.csv", "movies.csv"],
    &[
        "user_ratedmovies-timestamps.dat",
        "movies.dat",
        "movie_genres.dat",
        "movie_directors.dat",
        "movie_countries.dat",
    ],
];

/// Where events or items come from.
#[derive(Clone, Debug)]
pub enum Source {
    /// A file of any supported form, a folder, or `-` for standard input.
    Path(PathBuf),
    /// What such a file would hold, and a name for it in messages.
    Memory { name: String, bytes: Vec<u8> },
}

impl Source {
    pub fn paths(paths: &[impl AsRef<Path>]) -> Vec<Self> {
        paths.iter().map(|path| Self::Path(path.as_ref().to_owned())).collect()
    }

    pub(crate) fn name(&self) -> String {
        match self {
            Self::Path(path) => path.display().to_string(),
            Self::Memory { name, .. } => name.clone(),
        }
    }
}

pub(crate) struct Walker<'a> {
    pub options: &'a ReadOptions,
    pub visit: &'a mut dyn FnMut(Table) -> Result<()>,
}

/// Where a table comes from.
#[derive(Clone)]
struct Place {
    name: String,
    depth: usize,
    /// Whether it was found in a folder, an archive or a workbook, and not named by itself.
    found: bool,
}

impl Place {
    fn inner(&self, name: String, found: bool) -> Outcome<Self> {
        if self.depth >= MAX_DEPTH {
            return Err(format!("it is nested over {MAX_DEPTH} folders or archives deep").into());
        }
        Ok(Self { name, depth: self.depth + 1, found: self.found || found })
    }

    /// Our own errors already name their file.
    fn blame(&self, outcome: Outcome<()>) -> Result<()> {
        outcome.map_err(|cause| {
            cause.downcast::<Error>().map_or_else(|cause| unreadable(&self.name, cause), |ours| *ours)
        })
    }
}

/// The members of a folder or an archive that can hold data, by name.
fn members(mut paths: Vec<String>) -> Vec<String> {
    let base = |path: &str| path.rsplit('/').next().unwrap_or_default().to_lowercase();
    let has = |name: &&str| paths.iter().any(|path| base(path) == *name);
    if let Some(layout) = LAYOUTS.into_iter().find(|layout| layout[..2].iter().all(has)) {
        return layout
            .iter()
            .flat_map(|name| paths.iter().filter(|path| base(path) == *name).cloned())
            .collect();
    }
    paths.retain(|path| {
        let aside = |start: &&str| path.to_lowercase().split('/').any(|part| part.starts_with(start));
        ![".", "_", "~$", "readme", "licen", "thumbs.db", "desktop.ini"].iter().any(aside)
            && !["/", ".md", ".pdf", ".sh", ".py", ".link", ".kg", ".net"]
                .iter()
                .any(|end| path.ends_with(end))
    });
    // Shorter first, so that part-2 comes before part-10.
    let digitless = |path: &str| path.replace(|c: char| c.is_ascii_digit(), "");
    paths.sort_by_cached_key(|path| (digitless(path), path.len(), path.clone()));
    paths
}

impl Walker<'_> {
    pub fn walk(&mut self, source: &Source) -> Result<()> {
        match source {
            Source::Path(path) if path == "-" => self.reader("standard input", std::io::stdin().lock()),
            Source::Path(path) => self.entry(path, &Place { name: source.name(), depth: 0, found: false }),
            Source::Memory { name, bytes } => self.reader(name, &bytes[..]),
        }
    }

    pub fn reader(&mut self, name: &str, bytes: impl Read) -> Result<()> {
        let place = Place { name: name.to_owned(), depth: 0, found: false };
        place.blame(self.stream(Box::new(bytes), None, &place))
    }

    fn entry(&mut self, path: &Path, place: &Place) -> Result<()> {
        let mut read = || -> Outcome<()> {
            if !path.is_dir() {
                let file = File::open(path)?;
                let seekable = file.metadata()?.is_file().then(|| file.try_clone()).transpose()?;
                return self.stream(Box::new(file), seekable, place);
            }
            let names = path.read_dir()?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
            for path in members(names.collect::<Outcome<_>>()?).into_iter().map(|name| path.join(name)) {
                self.entry(&path, &place.inner(path.display().to_string(), true)?)?;
            }
            Ok(())
        };
        place.blame(read())
    }

    fn stream(&mut self, mut bytes: Box<dyn Read + '_>, file: Option<File>, place: &Place) -> Outcome<()> {
        let mut magic = Vec::new();
        bytes.by_ref().take(4).read_to_end(&mut magic)?;
        let bytes = Cursor::new(magic.clone()).chain(bytes);
        let unpacked = || place.inner(place.name.clone(), false);
        if let Some(refused) = REFUSED.iter().find(|refused| magic == refused.0) {
            return Err(refused.1.into());
        }
        match (magic.as_slice(), file) {
            (magic, _) if magic.starts_with(GZIP) => {
                self.stream(Box::new(flate2::read::MultiGzDecoder::new(bytes)), None, &unpacked()?)
            }
            (ZSTD, _) => self.stream(Box::new(zstd::Decoder::new(bytes)?), None, &unpacked()?),
            (ZIP, Some(file)) => self.archive(file, place),
            (ZIP, None) => self.archive(Cursor::new(buffered(bytes)?), place),
            (PARQUET, Some(file)) => self.table(&mut Parquet::new(file)?, place),
            (PARQUET, None) => self.table(&mut Parquet::new(Bytes::from(buffered(bytes)?))?, place),
            _ => {
                let mut text = Text::new(Box::new(bytes), self.options.encoding.as_deref())?;
                if is_json(text.fill_buf()?) {
                    self.table(&mut Json::new(text)?, place)
                } else {
                    self.table(&mut Delimited::new(text, self.options)?, place)
                }
            }
        }
    }

    fn archive(&mut self, file: impl Read + Seek, place: &Place) -> Outcome<()> {
        let mut archive = ZipArchive::new(std::io::BufReader::new(file))?;
        let names: Vec<String> = (0..archive.len())
            .map(|n| Ok(archive.by_index_raw(n)?.name()?.into_owned()))
            .collect::<Outcome<_>>()?;
        if names.iter().any(|name| name == "xl/workbook.xml") {
            return sheets::read(archive.into_inner(), |sheet, rows| {
                let place = place.inner(format!("{}, sheet {sheet}", place.name), true)?;
                self.table(rows, &place)
            });
        }
        if names.iter().any(|name| name == "content.xml" || name.starts_with("xl/")) {
            return Err("it is a spreadsheet, but not xlsx; save it as xlsx or CSV".into());
        }
        for name in members(names) {
            let place = place.inner(format!("{}/{name}", place.name), true)?;
            place.blame(self.stream(Box::new(archive.by_name(&name)?), None, &place))?;
        }
        Ok(())
    }

    fn table(&mut self, rows: &mut dyn Rows, place: &Place) -> Outcome<()> {
        Ok((self.visit)(Table::new(&place.name, rows, place.found, self.options)?)?)
    }
}

fn buffered(bytes: impl Read) -> Outcome<Vec<u8>> {
    let mut buffer = Vec::new();
    if bytes.take(MAX_BUFFERED_GIB << 30).read_to_end(&mut buffer)? as u64 == MAX_BUFFERED_GIB << 30 {
        return Err(format!("it is over {MAX_BUFFERED_GIB} GiB; unpack it to a file of its own").into());
    }
    Ok(buffer)
}
