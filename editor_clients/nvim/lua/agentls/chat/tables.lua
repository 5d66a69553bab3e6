--- Lines up the columns of a Markdown table.
local M = {}

local ESCAPED_BAR = "\\\1"

local function cells_of(row)
  local inner = row:gsub("\\|", ESCAPED_BAR):gsub("^|", ""):gsub("|%s*$", "")
  return vim.tbl_map(function(cell)
    return vim.trim((cell:gsub(ESCAPED_BAR, "\\|")))
  end, vim.split(inner, "|", { plain = true }))
end

--- Without the marks that the chat conceals.
local function shown_width(cell)
  return vim.api.nvim_strwidth((cell:gsub("`([^`]+)`", "%1"):gsub("%*%*(.-)%*%*", "%1"):gsub("%*(%S.-)%*", "%1")))
end

--- The rows, padded. They stay as they are if they are no table, or if padding would make them wrap.
---@param rows string[]
function M.aligned(rows, most_cells)
  if not (rows[2] and rows[2]:find("^[|:%s-]+$")) then
    return rows
  end
  local cells, widths = vim.tbl_map(cells_of, rows), {}
  for number, row in ipairs(cells) do
    for column, cell in ipairs(row) do
      widths[column] = math.max(widths[column] or 3, number == 2 and 0 or shown_width(cell))
    end
  end
  local padded = {}
  for number, row in ipairs(cells) do
    for column, cell in ipairs(row) do
      if number == 2 then
        local left, right = cell:match("^:") or "-", cell:match(":$") or "-"
        row[column] = left .. ("-"):rep(widths[column] - 2) .. right
      else
        row[column] = cell .. (" "):rep(widths[column] - shown_width(cell))
      end
    end
    padded[number] = "| " .. table.concat(row, " | ") .. " |"
    if vim.api.nvim_strwidth(padded[number]) > most_cells then
      return rows
    end
  end
  return padded
end

return M
