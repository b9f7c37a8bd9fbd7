// A plot is one picture, however many points it has. Its data-scans says where each scan's point lies.
for (const plot of document.querySelectorAll("img[data-scans]")) {
  let points;
  const scanAt = (event) => {
    points ??= JSON.parse(plot.dataset.scans);
    const box = plot.getBoundingClientRect();
    let found, nearest = 10;  // pixels
    for (const [scan, x, y] of points) {
      const distance = Math.hypot(box.left + x * box.width / 1000 - event.clientX, box.top + y * box.height / 1000 - event.clientY);
      if (distance < nearest) [found, nearest] = [scan, distance];
    }
    return found;
  };
  plot.addEventListener("mousemove", (event) => {
    plot.title = scanAt(event) ?? "";
    plot.style.cursor = plot.title ? "pointer" : "";
  });
  plot.addEventListener("click", (event) => {
    const scan = scanAt(event);
    if (scan !== undefined) location.href = `review.html#${encodeURIComponent(scan)}`;
  });
}
