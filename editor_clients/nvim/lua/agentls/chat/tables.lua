--- Draws a Markdown table in columns that fit the chat. Its cells lose their marks: Neovim wraps a line as if concealed
--- text were shown, and shows it under the cursor.
local syntax = require("agentls.chat.syntax")

local M = {}

local ESCAPED_BAR = "\1"
local LEAST_WIDTH = 8
local BAR, CROSS = " │ ", "─┼─"

local width_of = vim.api.nvim_strwidth
local parsed = setmetatable({}, { __mode = "v" }) -- a table that streams in is drawn again for each frame

local function split(row)
  local inner = vim.trim(row):gsub("\\|", ESCAPED_BAR):gsub("^|", ""):gsub("|$", "")
  return vim.tbl_map(function(cell)
    return vim.trim((cell:gsub(ESCAPED_BAR, "|"):gsub("<br ?/?>", " "):gsub("%s+", " ")))
  end, vim.split(inner, "|", { plain = true }))
end

--- Whether a table starts with these two lines.
function M.starts(line, next_line)
  if not (next_line and line:find("|", 1, true) and next_line:find("^[|:%s-]+$") and next_line:find("|", 1, true)) then
    return false
  end
  return next_line:find("-", 1, true) ~= nil and #split(line) == #split(next_line)
end

--- The text without its marks, and its highlights as { first column, end column, group }.
local function cell_of(source)
  local cell = parsed[source]
  if cell then
    return cell
  end
  local shown_as, spans = {}, {}
  if source:find("[`*_~[]") then
    syntax.capture({ source }, "markdown_inline", function(_, from, to, group, conceal)
      for column = from + 1, conceal and to or 0 do
        shown_as[column] = ""
      end
      if vim.startswith(group, "@markup.link.label") and source:sub(from, to + 2):find("^%[.*%]%($") then
        shown_as[from], shown_as[to + 1] = "", " " -- "label (address)", since a link must not hide where it leads
      end
      spans[#spans + 1] = not conceal and { from, to, group } or nil
    end)
  end
  local kept, places = {}, { [0] = 0 }
  for column = 1, #source do
    kept[#kept + 1] = shown_as[column] ~= "" and (shown_as[column] or source:sub(column, column)) or nil
    places[column] = #kept
  end
  for _, span in ipairs(spans) do
    span[1], span[2] = places[span[1]], places[span[2]]
  end
  cell = { text = table.concat(kept), spans = spans }
  cell.width, parsed[source] = width_of(cell.text), cell
  return cell
end

--- The cell's lines, as { first column, end column }. They break at spaces where there are any.
local function wrapped(cell, width)
  local lines, from = {}, 0
  while cell.width > width and width_of(cell.text:sub(from + 1, from + 8 * width)) > width do
    local head = vim.fn.strcharpart(cell.text:sub(from + 1, from + 8 * width), 0, width, true)
    while width_of(head) > width do
      head = vim.fn.slice(head, 0, -1)
    end
    local words = cell.text:sub(from + 1, from + #head + 1):match("^(.+) ")
    table.insert(lines, { from, from + #(words or head) })
    from = from + #(words or head) + (words and 1 or 0)
  end
  table.insert(lines, { from, #cell.text })
  return lines
end

--- Narrow columns keep their width, and the others share the rest. Nil if that leaves them too little.
local function widths_within(rows, count, room)
  local widths = {}
  for _, row in ipairs(rows) do
    for column = 1, count do
      widths[column] = math.max(widths[column] or 1, row[column].width)
    end
  end
  local sorted = vim.list_slice(widths)
  table.sort(sorted)
  room = room - width_of(BAR) * (count - 1)
  for index, width in ipairs(sorted) do
    local share = math.floor(room / (count - index + 1))
    if width > share then
      return share >= LEAST_WIDTH and vim.tbl_map(function(each)
        return math.min(each, share)
      end, widths) or nil
    end
    room = room - width
  end
  return widths
end

--- Adds the highlights of a cell's columns `from` to `to`, which stand at `offset` in the block's last line.
local function colour(block, cell, from, to, offset)
  for _, span in ipairs(cell.spans) do
    if span[1] < to and span[2] > from then
      local first, last = math.max(span[1], from) - from, math.min(span[2], to) - from
      table.insert(block.spans[#block.lines], { offset + first, offset + last, span[3] })
    end
  end
end

local function add_row(block, row, widths, rules, indent, group)
  local lines, height = {}, 0
  for column, width in ipairs(widths) do
    lines[column] = wrapped(row[column], width)
    height = math.max(height, #lines[column])
  end
  for number = 1, height do
    local chunks, offset, placed = { { indent } }, #indent, {}
    for column, width in ipairs(widths) do
      local from, to = unpack(lines[column][number] or { 0, 0 })
      local shown, rule = row[column].text:sub(from + 1, to), rules[column]
      local spare = width - width_of(shown)
      local before = rule:find("^:.*:$") and math.floor(spare / 2) or rule:find(":$") and spare or 0
      local after = column < #widths and spare - before or 0
      table.insert(chunks, { (" "):rep(before) .. shown .. (" "):rep(after), group })
      table.insert(chunks, { column < #widths and BAR or "", "AgentlsMuted" })
      table.insert(placed, { row[column], from, to, offset + before })
      offset = offset + before + #shown + after + #BAR
    end
    block:add(chunks)
    for _, each in ipairs(placed) do
      colour(block, unpack(each))
    end
  end
end

--- With no room for columns, each row is a list of its cells under their headings.
local function add_records(block, rows, indent)
  for number = 2, #rows do
    for column, heading in ipairs(rows[1]) do
      local lead, cell = indent .. (column == 1 and "- " or "  "), rows[number][column]
      local name = heading.text ~= "" and heading.text .. ": " or ""
      block:add({ { lead, "AgentlsMuted" }, { name, "AgentlsLiteral" }, { cell.text } })
      colour(block, cell, 0, #cell.text, #lead + #name)
    end
  end
end

---@param lines string[] the heading, the rule under it, and the rows
function M.add(block, lines, room)
  local indent, rules, rows, count = lines[1]:match("^ *"), split(lines[2]), {}, 0
  for number, line in ipairs(lines) do
    rows[#rows + 1] = number ~= 2 and vim.tbl_map(cell_of, split(line)) or nil
    count = math.max(count, #rows[#rows]) -- Markdown drops a row's further cells, which would hide text
  end
  for column = 1, count do
    rules[column] = rules[column] or ""
    for _, row in ipairs(rows) do
      row[column] = row[column] or cell_of("")
    end
  end
  local widths = widths_within(rows, count, room - #indent)
  if not widths then
    return add_records(block, rows, indent)
  end
  for number, row in ipairs(rows) do
    add_row(block, row, widths, rules, indent, number == 1 and "AgentlsLiteral" or nil)
    if number == 1 then
      local dashes = vim.tbl_map(function(width)
        return ("─"):rep(width / width_of("─"))
      end, widths)
      block:add({ { indent .. table.concat(dashes, CROSS), "AgentlsMuted" } })
    end
  end
end

return M
