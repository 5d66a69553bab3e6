--- Messages, pickers and windows that belong to no one feature.
local config = require("agentls.config")
local documents = require("agentls.editor.documents")
local signal = require("agentls.signal")
local task = require("agentls.task")
local text = require("agentls.text")

local api = vim.api
local M = {}

function M.info(message, level)
  signal.emit("notified", message, level)
  vim.notify("agentls: " .. message, level)
end

--- For news that the user did not ask for. It fits one line, since a hit-enter prompt would eat a keystroke.
function M.aside(message, level)
  signal.emit("notified", message, level)
  vim.notify(text.brief("agentls: " .. message, math.max(vim.v.echospace - 1, 20)), level)
end

--- Waits for a choice; nil if there was none.
function M.select(prompt, items, format)
  return (
    task.await(function(done)
      vim.ui.select(items, { prompt = prompt, format_item = format, kind = "agentls" }, vim.schedule_wrap(done))
    end)
  )
end

--- Waits for a line of text; nil if the user cancelled.
function M.input_or_empty(prompt, default)
  return (
    task.await(function(done)
      vim.ui.input({ prompt = prompt, default = default }, vim.schedule_wrap(done))
    end)
  )
end

--- The same, and nil too if it is empty.
function M.input(prompt, default)
  local answer = M.input_or_empty(prompt, default)
  return answer and vim.trim(answer) ~= "" and answer or nil
end

function M.confirm(question, yes)
  return M.select(question, { yes, "Cancel" }) == yes
end

--- Has the key of that name run `work` in a buffer, unless the user took the key away.
function M.map(buffer, name, work, argument)
  if config.options.keys[name] then
    vim.keymap.set("n", config.options.keys[name], function()
      task.run(work, argument)
    end, { buffer = buffer, nowait = true, desc = "agentls: " .. name:gsub("_", " ") })
  end
end

--- The key for an action as a hint shows it, or nil if the user took it away.
function M.key(name)
  local key = config.options.keys[name]
  return key
      and (key:gsub("<[Ll]ocal[Ll]eader>", function()
        return vim.fn.keytrans(vim.g.maplocalleader or "\\")
      end))
    or nil
end

--- "gy once · gn reject", from { { "once", "once" }, { "reject", "reject" } }. A third item goes before the key.
--- Those at the end are left out if they do not fit `width`.
function M.hints(hints, width)
  local shown = {}
  for _, hint in ipairs(hints) do
    local key = M.key(hint[1])
    shown[#shown + 1] = key and (hint[3] or "") .. key .. " " .. hint[2] or nil
  end
  while width and shown[2] and api.nvim_strwidth(table.concat(shown, " · ")) > width do
    table.remove(shown)
  end
  return table.concat(shown, " · ")
end

--- An unlisted buffer whose text cannot set options.
function M.scratch(name, lines)
  local buffer = api.nvim_create_buf(false, true)
  name = "agentls://" .. name
  for _, other in ipairs(api.nvim_list_bufs()) do
    if api.nvim_buf_get_name(other) == name then
      api.nvim_buf_delete(other, { force = true })
    end
  end
  api.nvim_buf_set_name(buffer, name)
  vim.bo[buffer].modeline = false
  if lines then
    api.nvim_buf_set_lines(buffer, 0, -1, true, lines)
    vim.bo[buffer].modifiable = false
    vim.bo[buffer].bufhidden = "wipe"
  end
  return buffer
end

local function is_for_files(window)
  return documents.is_file(api.nvim_win_get_buf(window)) and api.nvim_win_get_config(window).relative == ""
end

--- The window of this tab where the user last worked on a file, if there is one.
function M.file_window()
  local windows = { api.nvim_get_current_win(), vim.fn.win_getid(vim.fn.winnr("#")), vim.t.agentls_file_window }
  return vim.iter(vim.list_extend(windows, api.nvim_tabpage_list_wins(0))):find(function(window)
    return window ~= 0 and api.nvim_win_is_valid(window) and is_for_files(window)
  end)
end

--- Shows a buffer where files go, and moves there.
function M.show(buffer)
  vim.cmd.stopinsert() -- a slash command is sent from Insert mode
  local window = M.file_window()
  if window then
    api.nvim_set_current_win(window)
  else
    vim.cmd(config.options.window.position == "left" and "botright vnew" or "topleft vnew")
    vim.bo.bufhidden = "wipe"
  end
  vim.cmd("normal! m'")
  local ok, problem = pcall(vim.cmd, "hide buffer " .. buffer)
  if not ok and api.nvim_get_current_buf() ~= buffer then
    task.fail((problem:gsub("^.-(E%d+:)", "%1")))
  end
end

--- Shows a file's buffer, at a line.
---@param line? integer
function M.edit(buffer, line)
  if not documents.of_buffer(buffer) then
    vim.bo[buffer].buflisted = true
  end
  M.show(buffer)
  if line then
    api.nvim_win_set_cursor(0, { math.max(1, math.min(line, api.nvim_buf_line_count(buffer))), 0 })
    vim.cmd("normal! ^zv")
  end
end

--- A URI is shown only if it is open: the model may have named it, and to load `term://COMMAND` runs the command.
---@param path string absolute, or a buffer's URI
---@param line? integer
function M.open_file(path, line)
  local buffer = documents.buffer_of(path)
  if not buffer and documents.is_uri(path) then
    task.fail(path .. " is not open.")
  elseif not buffer and not vim.uv.fs_stat(path) then
    task.fail(path .. " does not exist.")
  end
  M.edit(buffer or vim.fn.bufadd(path), line)
end

--- Shows text to read in a window that `q` closes.
function M.popup(title, lines)
  local buffer = M.scratch(title, lines)
  local width = #title + 4
  for _, line in ipairs(lines) do
    width = math.max(width, api.nvim_strwidth(line) + 1)
  end
  width = math.max(1, math.min(width, vim.o.columns - 4))
  local height = math.max(1, math.min(#lines, vim.o.lines - 6))
  local window = api.nvim_open_win(buffer, true, {
    relative = "editor",
    row = math.floor((vim.o.lines - height) / 2) - 2,
    col = math.floor((vim.o.columns - width) / 2) - 1,
    width = width,
    height = height,
    style = "minimal",
    border = vim.o.winborder == "" and "rounded" or nil,
    title = " " .. title .. " ",
  })
  local function close()
    pcall(api.nvim_win_close, window, true)
  end
  vim.keymap.set("n", "q", close, { buffer = buffer, nowait = true })
  vim.keymap.set("n", "<Esc>", close, { buffer = buffer, nowait = true })
  api.nvim_create_autocmd("WinLeave", { buffer = buffer, once = true, callback = vim.schedule_wrap(close) })
end

return M
