--- Keeps the chat buffer equal to a list of blocks, touching only the lines that differ.
local Block = require("agentls.chat.block")
local text = require("agentls.text")

local api = vim.api
local M = {}

local namespace = api.nvim_create_namespace("agentls.chat")
local GAP = Block.new("gap"):add({})

local buffer, window ---@type integer?, integer?
local placed = {} ---@type { key: string, block: agentls.Block, row: integer }[] what the buffer holds; rows from 0
local toggled = {} ---@type table<string, "open"|"closed"> the folds that the user changed, by key

--- The entry that holds a row.
local function entry_at(row)
  local low, high = 1, #placed
  while low < high do
    local middle = math.ceil((low + high) / 2)
    if placed[middle].row <= row then
      low = middle
    else
      high = middle - 1
    end
  end
  return placed[low], low
end

local function has_fold(block)
  return block.fold and #block.lines > 1
end

local function in_window(work)
  if window and api.nvim_win_is_valid(window) and api.nvim_win_get_buf(window) == buffer then
    return api.nvim_win_call(window, work)
  end
end

--- The cells that a line can take without wrapping.
function M.width()
  return window and api.nvim_win_is_valid(window) and api.nvim_win_get_width(window) - 1 or 80
end

-- Folds are manual ones: Neovim does not update the other kinds while the user is in Insert mode.
local function fold(entries)
  in_window(function()
    for _, entry in ipairs(entries) do
      if has_fold(entry.block) then
        entry.fold = toggled[entry.key] or entry.block.fold
        local open = entry.fold == "open" and (" | %dfoldopen"):format(entry.row + 1) or ""
        vim.cmd(("silent! %d,%dfold%s"):format(entry.row + 1, entry.row + #entry.block.lines, open))
      end
    end
  end)
end

local function note_toggle(entry, row)
  in_window(function()
    local state = vim.fn.foldclosed(row + 1) == -1 and "open" or "closed"
    if entry.fold and state ~= entry.fold then
      toggled[entry.key] = state
    end
  end)
end

--- Changes a block's lines in place. Returns whether its fold must be made again.
local function rewrite(row, before, after)
  local old, new = before.block, after.block
  local same = 0
  while old.lines[same + 1] and old.lines[same + 1] == new.lines[same + 1] do
    same = same + 1
  end
  if same == #old.lines and same == #new.lines and old.fold == new.fold then
    after.fold = before.fold
    return false
  elseif not has_fold(old) then
    api.nvim_buf_set_lines(buffer, row + same, row + #old.lines, false, vim.list_slice(new.lines, same + 1))
    return true
  end
  note_toggle(before, row)
  local view = in_window(vim.fn.winsaveview)
  -- A fold goes away only with all of its lines.
  api.nvim_buf_set_lines(buffer, row, row + #old.lines, false, {})
  api.nvim_buf_set_lines(buffer, row, row, false, new.lines)
  in_window(function()
    for _, field in ipairs({ "lnum", "topline" }) do
      local is_below = view[field] > row + #old.lines
      view[field] = is_below and view[field] + #new.lines - #old.lines or math.min(view[field], row + #new.lines)
    end
    vim.fn.winrestview(view)
  end)
  return true
end

--- The blocks with blank lines between them and one at the end, reusing the entries that have not moved.
local function lay_out(blocks)
  local entries, row, unchanged = {}, 0, 0
  local function place(block, owner)
    local entry = unchanged == #entries and placed[#entries + 1]
    if entry and entry.block == block and entry.owner == owner then
      unchanged = unchanged + 1
    else
      entry = { key = owner and "gap:" .. owner or block.key, owner = owner, block = block, row = row }
    end
    entries[#entries + 1], row = entry, row + #block.lines
  end
  for index, block in ipairs(blocks) do
    if index > 1 and not block.continues and not (block.tight and blocks[index - 1].tight) then
      place(GAP, block.key)
    end
    place(block)
  end
  place(GAP, "end")
  return entries, unchanged
end

local function patch(entries, unchanged)
  local position, to_fold, adding = {}, {}, {}
  for index = unchanged + 1, #placed do
    position[placed[index].key] = index
  end
  local next_old = unchanged + 1
  for index = unchanged + 1, #entries do
    local entry = entries[index]
    local old = position[entry.key]
    if old and old >= next_old then
      local first, gone = entry.row - #adding, placed[old].row - placed[next_old].row
      if gone > 0 then
        api.nvim_buf_set_lines(buffer, first, first + gone, false, {})
      end
      if #adding > 0 then
        api.nvim_buf_set_lines(buffer, first, first, false, adding)
      end
      to_fold[#to_fold + 1] = rewrite(entry.row, placed[old], entry) and entry or nil
      next_old, adding = old + 1, {}
    else
      vim.list_extend(adding, entry.block.lines)
      table.insert(to_fold, entry)
    end
  end
  placed = entries
  fold(to_fold)
end

--- Whether the end is in view, and the user has not moved up from it.
local function is_following()
  local focused = api.nvim_get_current_win() == window
  return in_window(function()
    return vim.fn.line(focused and "." or "w$") == vim.fn.line("$")
  end)
end

function M.scroll_to_end()
  in_window(function()
    -- From the top, as with `G`, Neovim puts the last line at the bottom.
    vim.fn.winrestview({ topline = 1, skipcol = 0, lnum = vim.fn.line("$"), col = 0 })
    vim.fn.line("w0")
  end)
end

---@param blocks agentls.Block[]
function M.show(blocks)
  if not buffer or not api.nvim_buf_is_loaded(buffer) then
    return
  end
  local entries, unchanged = lay_out(blocks)
  if unchanged == #entries then
    return
  end
  local following = is_following()
  vim.bo[buffer].modifiable = true
  patch(entries, unchanged)
  vim.bo[buffer].modifiable = false
  if following then
    M.scroll_to_end()
  end
end

--- Starts over with an empty buffer, in a window that has no folds.
function M.reset(new_buffer, new_window)
  buffer, window = new_buffer, new_window
  vim.bo[buffer].modifiable = true
  api.nvim_buf_set_lines(buffer, 0, -1, false, {})
  vim.bo[buffer].modifiable = false
  placed = { { key = "gap:end", owner = "end", block = GAP, row = 0 } }
end

--- The block under a line of the buffer, and what <CR> does there.
---@return agentls.Block block, table? target
function M.at(line)
  local entry = entry_at(line - 1)
  return entry.block, entry.block.targets[line - entry.row] or entry.block.target
end

--- Whether any line of the block with this key is on the screen.
function M.is_in_view(key)
  local entry = vim.iter(placed):rfind(function(each)
    return each.key == key
  end)
  return entry
    and in_window(function()
      return entry.row < vim.fn.line("w$") and entry.row + #entry.block.lines >= vim.fn.line("w0")
    end)
end

--- The first line of the nearest block in a direction (1 or -1) that `accepts` takes.
function M.find(line, direction, accepts)
  local _, start = entry_at(line - 1)
  for index = start, direction > 0 and #placed or 1, direction do
    local first = placed[index].row + 1
    if (first - line) * direction > 0 and accepts(placed[index].block) then
      return first
    end
  end
end

--- A closed fold's line does not wrap, and Neovim cuts it with no sign.
local function mark_cut(drawn, row, line)
  local width = api.nvim_win_get_width(drawn) - 1
  local rows = { start_row = row, end_row = row }
  if api.nvim_strwidth(line) > width and api.nvim_win_text_height(drawn, rows).all == 1 then
    -- The whole last word is drawn, since 'linebreak' hides one that does not fit.
    local before, last = text.brief(line, width):match("^(.-)(%S*)$")
    local mark = { virt_text = { { last .. " " } }, virt_text_win_col = api.nvim_strwidth(before) }
    mark.ephemeral, mark.hl_mode = true, "combine"
    api.nvim_buf_set_extmark(buffer, namespace, row, 0, mark)
  end
end

api.nvim_set_decoration_provider(namespace, {
  on_win = function(_, _, drawn)
    return drawn == buffer
  end,
  on_line = function(_, drawn, _, row)
    local entry = entry_at(row)
    local block, line = entry.block, row - entry.row + 1
    if block.fills[line] then
      local fill = { end_row = row + 1, hl_group = block.fills[line], hl_eol = true }
      fill.priority = block.fills[line]:find("Line$") and 110 or 90 -- DiffAdd's own text colour is the legible one
      fill.ephemeral, fill.strict = true, false
      api.nvim_buf_set_extmark(buffer, namespace, row, 0, fill)
    end
    if line == 1 and entry.fold then
      mark_cut(drawn, row, block.lines[1])
    end
    block:prepare(line)
    for _, span in ipairs(block.spans[line] or {}) do
      local mark = { end_col = span[2], hl_group = span[3], conceal = span[4], priority = span.priority or 100 }
      mark.ephemeral, mark.strict = true, false
      api.nvim_buf_set_extmark(buffer, namespace, row, span[1], mark)
    end
  end,
})

return M
