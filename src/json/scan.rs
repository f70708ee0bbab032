//! Checks a JSON text and lays it out as tokens, in one pass and without recursion.
//!
//! Beyond RFC 8259 it takes what Python sources print: `NaN`, `Infinity` and lone surrogates.

use super::search::{next_non_digit, next_special};
use super::tape::{Json, Kind, Token};

/// How deep a message may nest. Code that walks a record recurses this far.
pub const MAX_DEPTH: usize = 1000;
/// The most tokens that keep their room between texts, so that one huge line does not pin memory.
const KEPT_TOKENS: usize = 1 << 17;
const NO_PARENT: u32 = u32::MAX;

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum SyntaxErrorKind {
    #[error("the text ends too early")]
    Cut,
    #[error("expected {0}")]
    Expected(&'static str),
    #[error("a string holds an unescaped control character")]
    Control,
    #[error("a string holds an invalid backslash escape")]
    Escape,
    #[error("values are nested more than {MAX_DEPTH} levels deep")]
    TooDeep,
    #[error("the text is longer than 4 GB")]
    TooLong,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("{kind} at byte {offset}")]
pub struct SyntaxError {
    pub kind: SyntaxErrorKind,
    /// The position in bytes, counted from 0.
    pub offset: usize,
}

pub struct Scanned<'a> {
    pub root: Json<'a>,
    pub has_non_finite: bool,
}

/// Owns the tokens, so that scanning a line allocates nothing.
#[derive(Default)]
pub struct Scanner {
    tokens: Vec<Token>,
}

impl Scanner {
    /// The tokens of the last text.
    pub(super) fn into_tokens(self) -> Vec<Token> {
        self.tokens
    }

    pub fn scan<'a>(
        &'a mut self,
        source: &'a str,
        max_depth: usize,
    ) -> Result<Scanned<'a>, SyntaxError> {
        let scanned = self.scan_first(source, max_depth)?;
        let after = &source.as_bytes()[scanned.root.range().end as usize..];
        match after.iter().position(|&byte| !is_space(byte)) {
            None => Ok(scanned),
            Some(spaces) => Err(SyntaxError {
                kind: SyntaxErrorKind::Expected("nothing after the value"),
                offset: source.len() - after.len() + spaces,
            }),
        }
    }

    /// Scans the value that `source` starts with, whatever follows it.
    pub fn scan_first<'a>(
        &'a mut self,
        source: &'a str,
        max_depth: usize,
    ) -> Result<Scanned<'a>, SyntaxError> {
        if u32::try_from(source.len()).is_err() {
            return Err(SyntaxError {
                kind: SyntaxErrorKind::TooLong,
                offset: 0,
            });
        }
        self.tokens.clear();
        self.tokens.shrink_to(KEPT_TOKENS);
        let tokens = &mut self.tokens;
        let mut pass = Pass {
            bytes: source.as_bytes(),
            at: 0,
            irregular_until: 0,
            has_non_finite: false,
            tokens,
        };
        let outcome = pass.document(max_depth);
        let Pass {
            at, has_non_finite, ..
        } = pass;
        match outcome {
            Ok(()) => Ok(Scanned {
                root: Json {
                    source,
                    tokens: &self.tokens,
                },
                has_non_finite,
            }),
            Err(_) if at >= source.len() => Err(SyntaxError {
                kind: SyntaxErrorKind::Cut,
                offset: source.len(),
            }),
            Err(kind) => Err(SyntaxError { kind, offset: at }),
        }
    }
}

struct Pass<'a> {
    bytes: &'a [u8],
    at: usize,
    /// The end of the latest text that the compact form spells differently.
    irregular_until: usize,
    has_non_finite: bool,
    /// The list is borrowed, so that growing it does not force the other fields out of registers.
    tokens: &'a mut Vec<Token>,
}

impl Pass<'_> {
    /// Scans one value. An open container keeps its parent's index in `span`, so no separate
    /// stack is needed.
    #[inline(always)]
    fn document(&mut self, max_depth: usize) -> Result<(), SyntaxErrorKind> {
        let (mut open, mut in_object, mut depth) = (NO_PARENT, false, 0);
        loop {
            match self.next_byte() {
                b'"' => self.string()?,
                b'-' | b'0'..=b'9' => self.number()?,
                bracket @ (b'{' | b'[') => {
                    depth += 1;
                    if depth > max_depth {
                        return Err(SyntaxErrorKind::TooDeep);
                    }
                    in_object = bracket == b'{';
                    let kind = if in_object { Kind::Object } else { Kind::Array };
                    let parent = std::mem::replace(&mut open, self.tokens.len() as u32);
                    self.tokens.push(Token {
                        span: parent,
                        ..self.token(kind, self.at)
                    });
                    self.at += 1;
                    if self.next_byte() != closer(in_object) {
                        if in_object {
                            self.key()?;
                        }
                        continue;
                    }
                }
                b't' => self.word(b"true", Kind::True)?,
                b'f' => self.word(b"false", Kind::False)?,
                b'n' => self.word(b"null", Kind::Null)?,
                _ => self.non_finite()?,
            }
            loop {
                if open == NO_PARENT {
                    return Ok(());
                }
                let byte = self.next_byte();
                if byte == b',' {
                    self.at += 1;
                    if in_object {
                        self.key()?;
                    }
                    break;
                }
                if byte != closer(in_object) {
                    return Err(SyntaxErrorKind::Expected(if in_object {
                        "`,` or `}`"
                    } else {
                        "`,` or `]`"
                    }));
                }
                self.at += 1;
                depth -= 1;
                open = self.close(open);
                in_object = self
                    .tokens
                    .get(open as usize)
                    .is_some_and(|token| token.kind == Kind::Object);
            }
        }
    }

    /// Completes a container's token and returns its parent.
    #[inline(always)]
    fn close(&mut self, index: u32) -> u32 {
        let span = self.tokens.len() as u32 - index;
        let token = &mut self.tokens[index as usize];
        token.end = self.at as u32;
        token.irregular = self.irregular_until > token.start as usize;
        std::mem::replace(&mut token.span, span)
    }

    #[inline(always)]
    fn token(&self, kind: Kind, start: usize) -> Token {
        Token {
            kind,
            escaped: false,
            irregular: false,
            start: start as u32,
            end: self.at as u32,
            span: 1,
        }
    }

    /// Past the end this is NUL, which is valid nowhere.
    #[inline(always)]
    fn byte(&self) -> u8 {
        self.bytes.get(self.at).copied().unwrap_or(0)
    }

    #[inline(always)]
    fn next_byte(&mut self) -> u8 {
        loop {
            let byte = self.byte();
            if byte > b' ' || !is_space(byte) {
                return byte;
            }
            self.at += 1;
            self.irregular_until = self.at;
        }
    }

    #[inline(always)]
    fn key(&mut self) -> Result<(), SyntaxErrorKind> {
        if self.next_byte() != b'"' {
            return Err(SyntaxErrorKind::Expected("a key in double quotes"));
        }
        self.string()?;
        if self.next_byte() != b':' {
            return Err(SyntaxErrorKind::Expected("`:`"));
        }
        self.at += 1;
        Ok(())
    }

    #[inline(always)]
    fn string(&mut self) -> Result<(), SyntaxErrorKind> {
        let start = self.at;
        let mut escaped = false;
        self.at += 1;
        loop {
            self.at = next_special(self.bytes, self.at);
            match self.byte() {
                b'"' => break,
                b'\\' => self.escape()?,
                _ => return Err(SyntaxErrorKind::Control),
            }
            escaped = true;
        }
        self.at += 1;
        let irregular = self.irregular_until > start;
        self.tokens.push(Token {
            escaped,
            irregular,
            ..self.token(Kind::String, start)
        });
        Ok(())
    }

    #[inline(always)]
    fn escape(&mut self) -> Result<(), SyntaxErrorKind> {
        self.at += 1;
        match self.byte() {
            b'"' | b'\\' | b'b' | b'f' | b'n' | b'r' | b't' => {}
            b'/' => self.irregular_until = self.at,
            b'u' => {
                for _ in 0..4 {
                    self.at += 1;
                    if !self.byte().is_ascii_hexdigit() {
                        return Err(SyntaxErrorKind::Escape);
                    }
                }
                self.irregular_until = self.at;
            }
            _ => return Err(SyntaxErrorKind::Escape),
        }
        self.at += 1;
        Ok(())
    }

    #[inline(always)]
    fn number(&mut self) -> Result<(), SyntaxErrorKind> {
        let start = self.at;
        if self.byte() == b'-' {
            if self.bytes.get(start + 1) == Some(&b'I') {
                return self.non_finite();
            }
            self.at += 1;
        }
        if self.byte() == b'0' {
            self.at += 1;
        } else {
            self.digits()?;
        }
        let mut kind = Kind::Integer;
        if self.byte() == b'.' {
            kind = Kind::Decimal;
            self.at += 1;
            self.digits()?;
        }
        if matches!(self.byte(), b'e' | b'E') {
            kind = Kind::Decimal;
            self.at += 1;
            self.at += usize::from(matches!(self.byte(), b'+' | b'-'));
            self.digits()?;
        }
        self.tokens.push(self.token(kind, start));
        Ok(())
    }

    #[inline(always)]
    fn digits(&mut self) -> Result<(), SyntaxErrorKind> {
        let start = self.at;
        self.at = next_non_digit(self.bytes, start);
        if self.at == start {
            Err(SyntaxErrorKind::Expected("a digit"))
        } else {
            Ok(())
        }
    }

    #[inline(always)]
    fn word(&mut self, word: &[u8], kind: Kind) -> Result<(), SyntaxErrorKind> {
        let start = self.at;
        if !self.bytes[start..].starts_with(word) {
            return Err(SyntaxErrorKind::Expected("a value"));
        }
        self.at += word.len();
        self.tokens.push(self.token(kind, start));
        Ok(())
    }

    #[inline(always)]
    fn non_finite(&mut self) -> Result<(), SyntaxErrorKind> {
        let word: &[u8] = match self.byte() {
            b'N' => b"NaN",
            b'-' => b"-Infinity",
            _ => b"Infinity",
        };
        self.word(word, Kind::NonFinite)?;
        self.irregular_until = self.at;
        self.has_non_finite = true;
        Ok(())
    }
}

#[inline(always)]
fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\r' | b'\n')
}

fn closer(in_object: bool) -> u8 {
    if in_object { b'}' } else { b']' }
}
