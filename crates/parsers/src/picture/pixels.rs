//! A decoded picture, and what is done to it.
//!
//! The inner loops count by hand: in a build without optimisation, iterators take ten times as long.

use super::orientation::Orientation;

#[derive(Clone, Copy, PartialEq)]
pub struct Size {
    pub width: usize,
    pub height: usize,
}

impl Size {
    pub fn longer_side(self) -> usize {
        self.width.max(self.height)
    }

    /// Of the same shape, and never larger.
    pub fn within(self, side: usize) -> Self {
        let longer = self.longer_side().max(side);
        let scaled = |length: usize| ((length * side + longer / 2) / longer).max(1);
        Self {
            width: scaled(self.width),
            height: scaled(self.height),
        }
    }

    fn swapped(self) -> Self {
        Self {
            width: self.height,
            height: self.width,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Layout {
    Grey,
    GreyAlpha,
    Rgb,
    Rgba,
    Cmyk,
}

impl Layout {
    fn channels(self) -> usize {
        match self {
            Self::Grey => 1,
            Self::GreyAlpha => 2,
            Self::Rgb => 3,
            Self::Rgba | Self::Cmyk => 4,
        }
    }
}

pub struct Pixels {
    pub size: Size,
    pub layout: Layout,
    /// Row by row, one byte for each channel.
    pub samples: Vec<u8>,
}

impl Pixels {
    /// In grey or RGB, with white behind what was transparent.
    pub fn opaque(mut self) -> Self {
        let (layout, is_ink) = match self.layout {
            Layout::Grey | Layout::Rgb => return self,
            Layout::GreyAlpha => (Layout::Grey, false),
            Layout::Rgba => (Layout::Rgb, false),
            Layout::Cmyk => (Layout::Rgb, true),
        };
        let (colours, samples) = (layout.channels(), &mut self.samples[..]);
        let (mut from, mut to) = (0, 0);
        while from + colours < samples.len() {
            let (last, end) = (samples[from + colours] as u32, from + colours);
            while from < end {
                let rest = 255 - samples[from] as u32;
                samples[to] = if is_ink {
                    rest * (255 - last) / 255
                } else {
                    255 - rest * last / 255
                } as u8;
                (from, to) = (from + 1, to + 1);
            }
            from += 1;
        }
        self.samples.truncate(to);
        Self { layout, ..self }
    }

    pub fn within(self, side: usize) -> Self {
        match self.size.within(side) {
            size if size == self.size => self,
            size => self
                .narrowed_and_swapped(size.width)
                .narrowed_and_swapped(size.height),
        }
    }

    /// Each new pixel is the mean of the old ones that it covers, by how much it covers them.
    /// Rows become columns, so doing it twice scales both ways.
    fn narrowed_and_swapped(self, narrow: usize) -> Self {
        let (Size { width, height }, channels) = (self.size, self.layout.channels());
        let mut samples = vec![0; narrow * height * channels];
        let (old, new) = (&self.samples[..], &mut samples[..]);
        for row in 0..height {
            for channel in 0..channels {
                let (mut from, mut to) =
                    (row * width * channels + channel, row * channels + channel);
                // An old pixel is `narrow` units wide, and a new one `width` units.
                let (end, mut sum, mut room) = (from + width * channels, 0, width);
                while from < end {
                    let value = old[from] as usize;
                    if narrow < room {
                        (sum, room) = (sum + value * narrow, room - narrow);
                    } else {
                        new[to] = ((sum + value * room + width / 2) / width) as u8;
                        to += height * channels;
                        (sum, room) = (value * (narrow - room), width - (narrow - room));
                    }
                    from += channels;
                }
            }
        }
        Self {
            size: Size {
                width: height,
                height: narrow,
            },
            samples,
            ..self
        }
    }

    pub fn upright(self, orientation: Orientation) -> Self {
        if orientation == Orientation::default() {
            return self;
        }
        let (Size { width, height }, channels) = (self.size, self.layout.channels());
        let mut samples = vec![0; self.samples.len()];
        let (old, new, mut from) = (&self.samples[..], &mut samples[..], 0);
        while from < old.len() {
            let (column, row) = (from / channels % width, from / channels / width);
            let x = if orientation.mirrors_columns {
                width - 1 - column
            } else {
                column
            };
            let y = if orientation.mirrors_rows {
                height - 1 - row
            } else {
                row
            };
            let pixel = if orientation.swaps_axes {
                x * height + y
            } else {
                y * width + x
            };
            new[pixel * channels + from % channels] = old[from];
            from += 1;
        }
        let size = if orientation.swaps_axes {
            self.size.swapped()
        } else {
            self.size
        };
        Self {
            size,
            samples,
            ..self
        }
    }
}
