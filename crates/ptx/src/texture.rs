//! What a texture or surface handle points to, on a device that has no texture units.

/// How a coordinate outside the texture is treated, numbered as in CUDA.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Edge {
    Wrap,
    Clamp,
    Mirror,
    Border,
}

/// Words in global memory. Those that answer a question are zero or one.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Texture {
    /// The address of the first texel, low half first.
    pub address: [u32; 2],
    /// Texels along each axis. Layers lie along the third.
    pub size: [u32; 3],
    /// Bytes from one texel to the next, along each axis.
    pub stride: [u32; 3],
    pub edges: [Edge; 3],
    pub normalized_coordinates: u32,
    pub interpolates: u32,
    pub channel_bits: u32,
    pub is_signed: u32,
    pub is_float: u32,
    /// The `f32` by which a channel that is an integer is divided, to read it as a float.
    pub divisor: u32,
    /// What is read outside an [`Edge::Border`].
    pub border: [u32; 4],
}

impl Texture {
    pub fn to_bytes(&self) -> Vec<u8> {
        let words: [&[u32]; 7] = [
            &self.address,
            &self.size,
            &self.stride,
            &self.edges.map(|edge| edge as u32),
            &[self.normalized_coordinates, self.interpolates],
            &[self.channel_bits, self.is_signed, self.is_float, self.divisor],
            &self.border,
        ];
        words.concat().into_iter().flat_map(u32::to_le_bytes).collect()
    }
}
