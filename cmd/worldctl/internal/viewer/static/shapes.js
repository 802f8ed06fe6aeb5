// The marks that the map and its legend draw.

/** Adds a shape of radius r about (x, y) to the pen's path. */
export function trace(pen, shape, x, y, r) {
  switch (shape) {
    case "tile":
      pen.rect(x - r, y - r, 2 * r, 2 * r);
      break;
    case "square":
      pen.rect(x - 0.9 * r, y - 0.9 * r, 1.8 * r, 1.8 * r);
      break;
    case "diamond":
      polygon(pen, x, y, r, [[0, -1.25], [1.25, 0], [0, 1.25], [-1.25, 0]]);
      break;
    case "triangle":
      polygon(pen, x, y, r, [[0, -1.2], [1.15, 0.9], [-1.15, 0.9]]);
      break;
    case "cross":
      pen.rect(x - r, y - r / 3, 2 * r, r / 1.5);
      pen.rect(x - r / 3, y - r, r / 1.5, 2 * r);
      break;
    case "ring":
      circle(pen, x, y, r, false);
      circle(pen, x, y, 0.55 * r, true);
      break;
    default:
      circle(pen, x, y, r, false);
  }
}

function circle(pen, x, y, r, hole) {
  pen.moveTo(x + r, y);
  pen.arc(x, y, r, 0, hole ? -2 * Math.PI : 2 * Math.PI, hole);
}

function polygon(pen, x, y, r, corners) {
  pen.moveTo(x + corners[0][0] * r, y + corners[0][1] * r);
  for (const [dx, dy] of corners) pen.lineTo(x + dx * r, y + dy * r);
}
