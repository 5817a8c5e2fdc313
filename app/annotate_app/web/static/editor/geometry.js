// Boxes and points, in pixels of the upright picture. A box is [x, y, width, height], and a point is [x, y].
// The box of a spot has no width or height.

export const clamp = (value, least, most) => Math.min(Math.max(value, least), most);
export const centreOf = ([x, y, width, height]) => [x + width / 2, y + height / 2];
export const distance = ([x, y], [otherX, otherY]) => Math.hypot(x - otherX, y - otherY);

// A negative `margin` shrinks the box.
export const holds = ([left, top, width, height], [x, y], margin = 0) =>
  x >= left - margin && x <= left + width + margin && y >= top - margin && y <= top + height + margin;

// The box between two opposite corners, cut to a picture of that `size`. It is never empty.
export function boxBetween(one, other, size) {
  const [[x, width], [y, height]] = size.map((side, axis) => {
    const start = clamp(Math.round(Math.min(one[axis], other[axis])), 0, side - 1);
    return [start, clamp(Math.round(Math.max(one[axis], other[axis])), start + 1, side) - start];
  });
  return [x, y, width, height];
}

// A moved shape stops at the picture's edge, and keeps its size.
export function moved(shape, [across, down], size) {
  const [x, y, width, height] = shape.box;
  return { ...shape, box: [clamp(x + Math.round(across), 0, size[0] - width), clamp(y + Math.round(down), 0, size[1] - height), width, height] };
}

// `edges` names the edges that move by points of the compass, such as "se" for the bottom right corner.
export function resized(shape, edges, [across, down], size) {
  const [x, y, width, height] = shape.box;
  const by = (edge, offset) => (edges.includes(edge) ? offset : 0);
  const corners = [[x + by("w", across), y + by("n", down)], [x + width + by("e", across), y + height + by("s", down)]];
  return { ...shape, box: boxBetween(...corners, size) };
}

// The intersection of two boxes, as a share of their union.
export function overlap(one, other) {
  const shared = (axis) => Math.max(0, Math.min(one[axis] + one[axis + 2], other[axis] + other[axis + 2]) - Math.max(one[axis], other[axis]));
  const both = shared(0) * shared(1);
  return both / (one[2] * one[3] + other[2] * other[3] - both);
}

// The shapes at a point. One that is small, or centred there, is likelier to be meant and comes first.
export function shapesAt(shapes, point, margin) {
  const farthestCorner = ({ box }) => Math.hypot(...centreOf(box).map((centre, axis) => Math.abs(centre - point[axis]) + box[axis + 2] / 2));
  return shapes.filter(({ kind, box }) => holds(box, point, kind === "spot" ? margin : margin / 4)).sort((a, b) => farthestCorner(a) - farthestCorner(b));
}
