//! Pictures: checked, and turned upright and scaled where a model needs that.

mod orientation;
mod pixels;

use std::io::Cursor;

use anyhow::{Context, Result, bail};
use image_webp::WebPDecoder;
use jpeg_decoder::PixelFormat;
use nightdesk_tools::documents::{Reply, Unreadable, limits};

use orientation::Orientation;
use pixels::{Layout, Pixels, Size};

const QUALITY: u8 = 85;
/// Providers that take a larger picture than they look at scale it themselves, up to this.
const MAX_GIF_SIDE: usize = 8_000;

pub fn jpeg(content: &[u8]) -> Result<Reply> {
    let mut decoder = jpeg_decoder::Decoder::new(content);
    decoder.read_info()?;
    let info = decoder.info().context("it has no header")?;
    let full = checked(
        info.width.into(),
        info.height.into(),
        limits::JPEG_MEGAPIXELS,
    )?;
    let orientation = Orientation::of(decoder.exif_data());
    let layout = match info.pixel_format {
        PixelFormat::L8 => Layout::Grey,
        PixelFormat::RGB24 => Layout::Rgb,
        PixelFormat::CMYK32 => Layout::Cmyk,
        PixelFormat::L16 => bail!(Unreadable::convertible(
            "a JPEG with more than 8 bits",
            "PNG"
        )),
    };
    let is_fit = is_fit(content, full, orientation) && layout != Layout::Cmyk;
    // One that needs no change is decoded only to see that it is whole.
    let wanted = full.within(if is_fit { 1 } else { limits::SCALED_SIDE });
    let (width, height) = decoder.scale(wanted.width.max(2) as u16, wanted.height.max(2) as u16)?;
    let samples = decoder.decode()?;
    let size = Size {
        width: width.into(),
        height: height.into(),
    };
    finish(
        is_fit,
        Pixels {
            size,
            layout,
            samples,
        },
        orientation,
    )
}

pub fn png(content: &[u8]) -> Result<Reply> {
    let mut decoder = png::Decoder::new(Cursor::new(content));
    decoder.set_transformations(png::Transformations::normalize_to_color8());
    let header = decoder.read_header_info()?;
    let size = checked(header.width, header.height, limits::MEGAPIXELS)?;
    let mut reader = decoder.read_info()?;
    let mut samples = vec![0; reader.output_buffer_size().context("it is too large")?];
    let layout = match reader.next_frame(&mut samples)?.color_type {
        png::ColorType::Grayscale => Layout::Grey,
        png::ColorType::GrayscaleAlpha => Layout::GreyAlpha,
        png::ColorType::Rgba => Layout::Rgba,
        png::ColorType::Rgb | png::ColorType::Indexed => Layout::Rgb,
    };
    let orientation = Orientation::of(reader.info().exif_metadata.as_deref());
    finish(
        is_fit(content, size, orientation),
        Pixels {
            size,
            layout,
            samples,
        },
        orientation,
    )
}

pub fn webp(content: &[u8]) -> Result<Reply> {
    let mut decoder = WebPDecoder::new(Cursor::new(content))?;
    let (width, height) = decoder.dimensions();
    let size = checked(width, height, limits::MEGAPIXELS)?;
    let mut samples = vec![0; decoder.output_buffer_size().context("it is too large")?];
    decoder.read_image(&mut samples)?;
    let layout = if decoder.has_alpha() {
        Layout::Rgba
    } else {
        Layout::Rgb
    };
    let orientation = Orientation::of(decoder.exif_metadata()?.as_deref());
    finish(
        is_fit(content, size, orientation),
        Pixels {
            size,
            layout,
            samples,
        },
        orientation,
    )
}

/// No camera writes these, so they are passed on and never scaled.
pub fn gif(content: &[u8]) -> Result<Reply> {
    let [_, _, _, _, _, _, a, b, c, d, ..] = *content else {
        bail!("it has no header");
    };
    let side = u16::from_le_bytes([a, b]).max(u16::from_le_bytes([c, d]));
    Unreadable::past(MAX_GIF_SIDE, "pixels a side for a GIF", side.into())?;
    Unreadable::past(limits::SHOWN_BYTES, "bytes for a GIF", content.len())?;
    Ok(Reply::FitPicture)
}

fn checked(width: u32, height: u32, megapixels: usize) -> Result<Size> {
    let (width, height) = (width as usize, height as usize);
    anyhow::ensure!(width > 0 && height > 0, "it has no pixels");
    Unreadable::past(
        megapixels,
        "megapixels",
        (width * height).div_ceil(1_000_000),
    )?;
    Ok(Size { width, height })
}

fn is_fit(content: &[u8], size: Size, orientation: Orientation) -> bool {
    content.len() <= limits::SHOWN_BYTES
        && size.longer_side() <= limits::SHOWN_SIDE
        && orientation == Orientation::default()
}

fn finish(is_fit: bool, pixels: Pixels, orientation: Orientation) -> Result<Reply> {
    if is_fit {
        return Ok(Reply::FitPicture);
    }
    let pixels = pixels
        .opaque()
        .within(limits::SCALED_SIDE)
        .upright(orientation);
    let colours = match pixels.layout {
        Layout::Grey => jpeg_encoder::ColorType::Luma,
        _ => jpeg_encoder::ColorType::Rgb,
    };
    let (mut jpeg, Size { width, height }) = (Vec::new(), pixels.size);
    jpeg_encoder::Encoder::new(&mut jpeg, QUALITY).encode(
        &pixels.samples,
        width as u16,
        height as u16,
        colours,
    )?;
    Ok(Reply::Jpeg(jpeg))
}
