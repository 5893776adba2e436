export const token = (name) => getComputedStyle(document.documentElement).getPropertyValue(name).trim();

// Plotly reads a subset of HTML in its labels, and class names are the user's own text.
export const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

// Placed from the chart's bottom edge, so that it cannot cover the axis.
export const LEGEND_BELOW = { orientation: "h", yref: "container", y: 0, yanchor: "bottom" };

// A chart holds copies of the tokens, so it is drawn again when they change, as they do for paper.
export function onNewColours(draw) {
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
  for (const type of ["beforeprint", "afterprint"]) addEventListener(type, () => {
    document.documentElement.classList.toggle("printing", type === "beforeprint");
    draw();
    for (const chart of document.querySelectorAll(".js-plotly-plot")) Plotly.relayout(chart, { autosize: true });
  });
}

export function plot(element, traces, { x, y, ...layout }) {
  const axis = { gridcolor: token("--line"), zeroline: false, automargin: true, ticklabelstandoff: 5 };
  return Plotly.react(element, traces, {
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    font: { family: "system-ui, sans-serif", color: token("--muted") },
    margin: { t: 8, r: 8, b: 8, l: 8 },
    uirevision: "keep the reader's zoom",
    xaxis: { ...axis, ...x },
    yaxis: { ...axis, ...y },
    ...layout,
  }, { displayModeBar: false, responsive: true });
}
